// Picking elements by their values, so that the data decides how many there are.

#pragma once

#include "ir/frontend/builder/Formula.h"

namespace tw {

/// The one element of an integer tensor that is never negative, as a size.
Expected<Expr> countIn(GraphBuilder &graph, const Formula &count);
/// Fails, now or in a run, unless the one bool in `truth` holds. `need` is a literal that says why.
Error require(GraphBuilder &graph, const Formula &truth, StringRef need);

/// The row-major offsets of the true elements of `mask`, as an ascending i64 vector.
Expected<Value> offsetsOfTrue(GraphBuilder &graph, Value mask);

/// The distinct slices of a tensor along an axis. All three are i64 vectors.
struct Groups {
  /// Where each distinct slice first occurs, and how often it does.
  Value firsts, counts;
  /// For each slice, the number of its group.
  Value members;
};
/// The groups are in lexicographic order if `isSorted`, and otherwise in that of their first
/// slices. NaNs are equal to each other, and come last.
Expected<Groups> groupEqualSlices(GraphBuilder &graph, Value input, int64_t axis, bool isSorted);

} // namespace tw
