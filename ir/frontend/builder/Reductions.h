// Reductions that take more than a `tw.reduce`. Those that are given axes keep them, with size 1.

#pragma once

#include "ir/frontend/builder/Formula.h"

namespace tw {

/// It does not overflow, and is minus infinity over no elements.
Formula logSumExp(const Formula &x, ArrayRef<int64_t> axes);

/// `[m, n]`: from each of the m rows of one matrix to each of the n rows of another. It sums the
/// squared differences, since a matrix product would lose a small distance between large points.
Formula squaredDistances(const Formula &points, const Formula &others);

enum class Tie : uint8_t { First, Last };
/// Where along `axis` the `Fn::Min` or the `Fn::Max` is, as i64. As in NumPy, a NaN wins.
Expected<Value> positionOfExtreme(GraphBuilder &graph, Value input, Fn fn, int64_t axis, Tie tie);

} // namespace tw
