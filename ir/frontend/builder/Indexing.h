// Ways to pick elements out of a tensor, and to add and drop axes. A negative axis or index counts
// from the end.

#pragma once

#include "ir/frontend/builder/GraphBuilder.h"

namespace tw {

/// `axes` are positions in the result.
Expected<Value> insertAxes(GraphBuilder &graph, Value input, ArrayRef<int64_t> axes);
/// Each of `axes` must have size 1.
Expected<Value> dropAxes(GraphBuilder &graph, Value input, ArrayRef<int64_t> axes);

/// From `start` up to `end`, which is left out. Both are clamped to the axis.
struct AxisRange {
  int64_t axis;
  Expr start;
  Expr end;
  Expr step;
};
Expected<Value> sliceRanges(GraphBuilder &graph, Value input, ArrayRef<AxisRange> ranges);
/// Consecutive parts whose `sizes` add up to the axis.
Expected<SmallVector<Value>> split(GraphBuilder &graph, Value input, int64_t axis,
                                   ArrayRef<Expr> sizes);

/// Signed integers, as i64.
Expected<Value> asIndices(GraphBuilder &graph, Value indices);
/// As `numpy.take`: the axes of `indices` replace `axis`.
Expected<Value> take(GraphBuilder &graph, Value data, Value indices, int64_t axis);
/// The same with one of `indices` for each axis from `axis` on. They broadcast together.
Expected<Value> takeAtIndices(GraphBuilder &graph, Value data, ArrayRef<Value> indices,
                              int64_t axis);
/// Each index replaces the coordinate of its own position along `axis`.
Expected<Value> takeAlongAxis(GraphBuilder &graph, Value data, Value indices, int64_t axis);
/// The last axis of `indices` holds coordinates for the axes of `data` that follow the `batchRank`
/// axes that both share.
Expected<Value> takeAtCoordinates(GraphBuilder &graph, Value data, Value indices,
                                  int64_t batchRank);

} // namespace tw
