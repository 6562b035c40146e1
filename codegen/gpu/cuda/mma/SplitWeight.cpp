#include "codegen/gpu/cuda/mma/SplitWeight.h"

#include "codegen/emit/Total.h"
#include "codegen/executable/SplitPacking.h"

namespace tw::gpu {
namespace {

constexpr int64_t stepDepth = MmaProduct::stepBytes / sizeof(float);
/// The swizzle repeats after this many columns.
constexpr int64_t panelColumns = 8;

/// Where an element lies in a step of one part: interleaved and swizzled as SplitOperands.cpp does.
template <typename Number>
Number placeOf(Number depth, Number column) {
  Number chunk = (depth >> 3) ^ (column >> 1 & 3);
  return column * stepDepth + (chunk << 3 | (depth & 3) << 1 | (depth & 4) >> 2);
}

} // namespace

KernelPlan::PackedInput SplitWeight::packingOf(const KernelStructure &structure,
                                               const MmaProduct &product) {
  LoadOp load = product.packableRhs(structure);
  auto axis = [&](unsigned index) {
    return rt::PackLayout::Axis{structure.space.extents[index].constantTerm(),
                                load.getOffset().strideOf(index).value_or(0).constantTerm()};
  };
  rt::PackLayout::Axis k = axis(product.k);
  rt::PackLayout::Axis runs{structure.space.volume(product.taps).constantTerm(), k.size * k.stride};
  rt::PackLayout layout{
      CHAR_BIT * sizeof(float), load.getOffset().constantTerm(), {runs}, k, axis(product.n)};
  layout.tile = {stepDepth, panelColumns, std::vector<uint16_t>(stepDepth * panelColumns)};
  for (int64_t element = 0; element < stepDepth * panelColumns; ++element)
    layout.tile.order[placeOf(element % stepDepth, element / stepDepth)] = element;
  return {positionOf(load.getBuffer()), std::move(layout), /*isSplit=*/true};
}

SplitWeight::SplitWeight(const Frame &frame, const MmaProduct &product, int64_t number)
    : frame(&frame), product(&product), parts(frame.extraBuffer(number, DType::U16)),
      width(alignUp(frame.extent(product.n).constantTerm(), panelColumns)) {}

Val SplitWeight::countBytes(Val firstColumn, int64_t columns) const {
  return minimum(width - firstColumn, columns) * MmaProduct::partBytes;
}

void SplitWeight::load(Ptr to, Val step, Val firstColumn, int64_t columns,
                       const ptx::Barrier &full) const {
  constexpr int64_t lineBytes = MmaProduct::partBytes / SplitPartCount;
  Val bytes = minimum(width - firstColumn, columns) * lineBytes;
  for (int64_t part = 0; part < SplitPartCount; ++part)
    ptx::loadBytes(to + part * columns * lineBytes,
                   parts +
                       ((widen(step) * SplitPartCount + part) * width + firstColumn) * stepDepth,
                   bytes, full);
}

Val SplitWeight::read(Val run, Val depth, Val column) const {
  Val step =
      run * frame->evaluate(ceilDiv(frame->extent(product->k), stepDepth)) + depth / stepDepth;
  Ptr first =
      parts + (step * (SplitPartCount * width * stepDepth) + placeOf(depth % stepDepth, column));
  auto bitsOf = [&](int64_t part) {
    return convert((first + part * width * stepDepth).load(), DType::U32);
  };
  auto widened = [&](int64_t part) { return bitcast(bitsOf(part) << 16, DType::F32); };
  Val high = widened(HighPart);
  return select(isNan(high), bitcast(bitsOf(MiddlePart) << 16 | bitsOf(LowPart), DType::F32),
                (high + widened(MiddlePart) + widened(LowPart)) * (1 / splitScale));
}

Val SplitWeight::plainSums(const Point &point) const {
  emit::Emitter &e = frame->emitter;
  const IndexSpace &space = frame->structure.space;
  int64_t lanes = point.laneCount();
  emit::Total total(Fn::Add, e.constant(0, DType::F32, lanes),
                    space.volume(reducedIndices(product->dot)));
  Val column = point.scalar(Expr::index(product->n));
  e.loop(0, frame->evaluate(space.volume(product->taps)), 1, [&](Val run) {
    e.loop(0, frame->evaluate(frame->extent(product->k)), 1, [&](Val depth) {
      Val weights = emit::fromLanes(
          lanes, [&](int64_t lane) { return read(run, depth, minimum(column + lane, width - 1)); });
      Val left = point.at(product->taps, run).at(product->k, depth).get(product->lhs);
      total.add([&](Val before) { return mulAdd(left, weights, before); });
    });
  });
  return total.get();
}

} // namespace tw::gpu
