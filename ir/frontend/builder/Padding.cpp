// Padding as gathers, with a table of positions for each padded axis. Along the last axis a gather
// is slow, so there it makes only the borders.

#include "ir/frontend/builder/Padding.h"

namespace tw {

Formula sourceOf(const Formula &position, const Expr &size, Border border) {
  if (border == Border::Edge)
    return clamp(position, 0, size - 1);
  if (border == Border::Wrap)
    return position % max(size, 1);
  int64_t repeatsEnds = border == Border::Mirror ? 1 : 0;
  Expr period = max(2 * (size - 1 + repeatsEnds), 1);
  Formula phase = position % period;
  return min(phase, period - repeatsEnds - phase);
}

Expected<Value> padFromBorder(GraphBuilder &graph, Value input, Border border,
                              ArrayRef<Expr> before, ArrayRef<Expr> after) {
  auto cutBy = [&](const Expr &count) {
    if (graph.assume().data.areIn(count))
      return max(-count, 0);
    return provablyAtMost(count, 0) || !graph.assume().atMost(0, count) ? -count : Expr(0);
  };
  int64_t rank = typeOf(input).getRank();
  Formula kept(graph, input);
  SmallVector<int64_t> axes;
  SmallVector<Formula> indices;
  for (int64_t axis : llvm::seq(rank)) {
    Expr start = graph.named(cutBy(before[axis]));
    Expr size = TW_TRY(graph.asSize(shapeOf(input)[axis] - start - cutBy(after[axis])));
    Expr padded = TW_TRY(graph.asSize(shapeOf(input)[axis] + before[axis] + after[axis]));
    Expr fewest = graph.assume().data.areIn(padded) ? min(padded, 1) : 1;
    if (!graph.assume().atMost(size == padded ? 0 : fewest, size))
      return invalid("has no elements to pad with along axis {} of {}", axis, typeOf(input).str());
    kept = kept.slice(axis, start, size);
    if (size == padded)
      continue;
    axes.push_back(axis);
    indices.push_back(
        sourceOf(positions(graph, padded, rank - 1 - axis) - (before[axis] + start), size, border));
  }
  if (axes.empty() || axes.back() != rank - 1 || !before.back().isNonNegative() ||
      !after.back().isNonNegative())
    return kept.pick(axes, indices);
  Formula columns = indices.pop_back_val();
  auto borderAt = [&](const Expr &start, const Expr &size) {
    SmallVector<Formula> all = indices;
    all.push_back(columns.slice(0, start, size));
    return kept.pick(axes, all);
  };
  Formula middle = kept.pick(ArrayRef(axes).drop_back(), indices);
  return Formula::concat({borderAt(0, before.back()), middle,
                          borderAt(before.back() + shapeOf(input).back(), after.back())},
                         rank - 1);
}

} // namespace tw
