#include "codegen/cpu/Panels.h"

#include "codegen/cpu/Transposition.h"

namespace tw::cpu {

emit::Ptr prepack(const emit::Frame &frame, const Product &product, KernelNeeds &needs,
                  int64_t stepDepth) {
  LoadOp load = product.packableRhs(frame.structure);
  auto axis = [&](unsigned index) {
    return rt::PackLayout::Axis{frame.extent(index).constantTerm(),
                                load.getOffset().strideOf(index).value_or(0).constantTerm()};
  };
  rt::PackLayout layout{CHAR_BIT * sizeOf(dtypeOf(load)),
                        load.getOffset().constantTerm(),
                        {},
                        axis(product.k),
                        axis(product.n)};
  layout.tile.depth = stepDepth;
  int64_t runs = frame.structure.space.volume(product.taps).constantTerm();
  if (layout.k.size % stepDepth == 0)
    layout.k.size *= runs;
  else
    layout.runs = {runs, layout.k.size * layout.k.stride};
  for (unsigned index : (product.batch & load.getOffset().indices()).list())
    layout.batch.push_back(axis(index));

  unsigned input = positionOf(load.getBuffer());
  needs.packedInputs.push_back({input, layout});
  auto isMultiplied = [&](Operation *user) {
    return isa<LoadOp>(user) && user->hasOneUse() &&
           llvm::any_of(product.withSiblings(), [&](const Product &each) {
             return each.rhs.hasOneUse() && loadBehind(each.rhs) == user;
           });
  };
  if (llvm::all_of(load.getBuffer().getUsers(), isMultiplied))
    needs.unreadInputs.push_back(input);
  return frame.extraBuffer(std::ssize(needs.packedInputs) - 1, dtypeOf(load));
}

void packRun(const Frame &frame, const Point &point, const Product &product, const Span &depth,
             const Span &columns, int64_t lanes, Ptr staging, int64_t stagingWidth,
             llvm::function_ref<Ptr(Val, Val)> target) {
  if (!product.isInteger())
    return copyBlock(frame, point, product.rhs, depth, columns, lanes, target);

  Emitter &e = frame.emitter;
  auto staged = [&](Val k, Val column) { return staging + (k * stagingWidth + column); };
  copyBlock(frame, point, narrowBehind(product.rhs), depth, columns, lanes, staged);
  int64_t stepDepth = sizeOf(DType::U32);
  e.loop(0, depth.size(), stepDepth, [&](Val first) {
    e.loop(0, columns.size(), lanes, [&](Val column) {
      Val quads = e.constant(0, DType::U32, lanes);
      for (int64_t row = 0; row < stepDepth; ++row) {
        Val bytes = convert(staged(first + row, column).load(lanes), DType::U32);
        quads = quads | select(first + row < depth.size(), bytes << row * CHAR_BIT, 0);
      }
      target(first / stepDepth, column).store(quads);
    });
  });
}

int64_t countInnermostTaps(const Frame &frame, const Product &product) {
  auto load = product.rhs.getDefiningOp<LoadOp>();
  if (!load || product.taps.empty() || product.isInteger())
    return 0;
  Expr step = 1;
  SmallVector<unsigned> taps = product.taps.list();
  for (unsigned tap : llvm::reverse(taps)) {
    if (load.getOffset().strideOf(tap) != step)
      return 0;
    step *= frame.extent(tap);
  }
  return load.getOffset().strideOf(product.k) == step ? step.asConstant().value_or(0) : 0;
}

void packInnermostTaps(const Frame &frame, const Point &point, const Product &product,
                       const Span &channels, const Span &columns, int64_t lanes,
                       llvm::function_ref<Ptr(Val, Val)> target) {
  Emitter &e = frame.emitter;
  auto load = product.rhs.getDefiningOp<LoadOp>();
  int64_t taps = countInnermostTaps(frame, product);
  Point start = point.at(product.taps, e.constant(0)).at(product.k, channels.begin);
  Span elements{product.k, e.constant(0), channels.size() * taps};
  // The step of each element of a run. Those past its end go to the spare step.
  auto stepOf = [&](Val element) {
    return select(element < elements.end, element % taps * channels.size() + element / taps,
                  elements.end);
  };
  e.loop(columns.begin, columns.end, lanes, [&](Val column) {
    SmallVector<Ptr> runs;
    for (int64_t lane = 0; lane < lanes; ++lane) {
      Point inColumn = start.at(product.n, minimum(column + lane, columns.end - 1));
      runs.push_back(frame.buffer(load.getBuffer()) + inColumn.scalar(load.getOffset()));
    }
    forEachVector(elements, lanes, [&](const Lanes &range) {
      auto square = llvm::map_to_vector(
          runs, [&](Ptr run) { return (run + range.first).load(lanes, range.mask); });
      for (auto [lane, vector] : llvm::enumerate(transpose(square)))
        target(stepOf(range.first + lane), column - columns.begin).store(vector);
    });
  });
}

emit::Ptr inPanels(emit::Ptr panels, emit::Val column, const emit::Operand &depth) {
  int64_t width = rt::panelBytes / sizeOf(panels.dtype());
  return panels + ((column & -width) * depth + (column & (width - 1)));
}

} // namespace tw::cpu
