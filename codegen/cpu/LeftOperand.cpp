#include "codegen/cpu/LeftOperand.h"

#include "codegen/cpu/Transposition.h"

namespace tw::cpu {

void DepthBlock::forEachRun(const Point &point,
                            llvm::function_ref<void(const Point &, Val)> body) const {
  steps.emitter().loop(0, runs.size(), 1, [&](Val number) {
    body(point.at(runs.index, runs.begin + number), number);
  });
}

LeftOperand::LeftOperand(const Frame &frame, const Product &product, MultiplyStep step,
                         int64_t lanes, int64_t blockK, bool isForMatrix)
    : frame(frame), product(product), step(step), lanes(lanes), blockK(blockK),
      isForMatrix(isForMatrix),
      copyLanes(isForMatrix ? cacheLineBytes / sizeOf(step.lhs) : narrowLanes),
      value(step.kind == MultiplyStep::MulAdd ? product.lhs : narrowBehind(product.lhs)),
      source(product.directLoad(value)) {
  int64_t vector = step.kind == MultiplyStep::MulAdd ? lanes : std::max(lanes, copyLanes);
  rowStride = alignUp(blockK, vector) + vector;
  if (isForMatrix) // An odd number of lines reaches all of L1's sets.
    rowStride |= vector;
}

// A last step that is not whole would read past its run, and perhaps past the tensor.
bool LeftOperand::isPacked() const {
  return isForMatrix || !source || dtypeOf(value) != step.lhs ||
         !exactDiv(frame.extent(product.k), step.depth());
}

LeftOperand::Buffers LeftOperand::allocate(Frame &owner, int64_t blockM, bool packs) const {
  return {owner.allocate(step.lhs, packs ? alignUp(blockM, lanes) * rowStride : 0),
          owner.allocate(DType::I64, blockM), owner.allocate(DType::I64, packs ? blockM : 0),
          owner.allocate(DType::I64, blockK)};
}

void LeftOperand::noteRow(const Buffers &buffers, const Point &point, Val row) const {
  if (isPacked())
    (buffers.rowOffsets + row).store(row * rowStride);
  if (source)
    ((isPacked() ? buffers.sourceRows : buffers.rowOffsets) + row)
        .store(point.scalar(LoadOp(source).getOffset()));
}

/// What follows a run in its last step meets zeros in the right operand, so it can be anything.
void LeftOperand::copyRun(Val offset, Ptr to, const Span &along) const {
  Emitter &e = frame.emitter;
  LoadOp load = source;
  Ptr from = frame.buffer(load.getBuffer()) + offset;
  auto copy = [&](Val first, Val mask) {
    (to + first).store(step.packLeft((from + first).load(copyLanes, mask)));
  };
  std::optional<int64_t> length = frame.extent(product.k).asConstant();
  Val size = length && *length <= blockK ? e.constant(*length) : along.size();
  Val whole = size & -copyLanes;
  if (!length || *length >= copyLanes)
    e.loop(0, whole, copyLanes, [&](Val first) { copy(first, {}); });
  if (exactDiv(frame.extent(product.k), copyLanes))
    return;
  // Few processors have masked loads of bytes, so only the tensor's last runs use one.
  std::optional<IndexSpace::Bounds> bounds = frame.structure.space.rangeOf(load.getOffset());
  Val lastStart = frame.evaluate(bounds ? bounds->high + 1 - copyLanes : -1);
  e.when(whole < size, [&] {
    e.when(
        offset + whole <= lastStart, [&] { copy(whole, {}); },
        [&] { copy(whole, firstLanes(size - whole, copyLanes)); });
  });
}

LeftOperand::Buffers LeftOperand::from(Buffers buffers, Val row) const {
  buffers.packed = buffers.packed + row * rowStride;
  return buffers;
}

Val LeftOperand::startOfRun(const Point &point) const {
  Expr offset = 0;
  for (unsigned tap : product.taps.list())
    offset += LoadOp(source).getOffset().strideOf(tap).value_or(0) * Expr::index(tap);
  return point.scalar(offset);
}

Ptr LeftOperand::noteRuns(const Buffers &buffers, const Point &point,
                          const DepthBlock &depth) const {
  depth.forEachRun(point, [&](const Point &inRun, Val number) {
    (buffers.runOffsets + number)
        .store(isPacked() ? number * depth.steps * step.depth() : startOfRun(inRun));
  });
  return isPacked() ? buffers.packed.as(step.lhs)
                    : frame.buffer(LoadOp(source).getBuffer()) + depth.along.begin;
}

void LeftOperand::pack(const Buffers &buffers, const Point &point, const Span &rows,
                       const DepthBlock &depth) const {
  Emitter &e = frame.emitter;
  depth.forEachRun(point, [&](const Point &inRun, Val number) {
    Ptr packed = buffers.packed.as(step.lhs) + number * depth.steps * step.depth();
    if (!source)
      return copyBlock(
          frame, inRun, value, rows, depth.along, lanes,
          [&](Val row, Val k) { return packed + (row * rowStride + k); },
          [&](Val elements) { return step.packLeft(elements); });
    Val run = depth.along.begin + startOfRun(inRun);
    e.loop(0, rows.size(), 1, [&](Val row) {
      copyRun(run + (buffers.sourceRows + row).load(), packed + row * rowStride, depth.along);
    });
  });
  // A matrix register reads on to the end of a line, and zero weights do not cancel a NaN there.
  if (isForMatrix && !product.isInteger())
    e.loop(0, rows.size(), 1, [&](Val row) {
      (buffers.packed.as(step.lhs) + row * rowStride + (depth.end - depth.begin) * step.depth())
          .store(e.constant(0, step.lhs, copyLanes));
    });
}

} // namespace tw::cpu
