// The rules at the edges of an online softmax, which every attention's generator must keep.

#pragma once

#include "codegen/emit/Frame.h"
#include "ir/analysis/AttentionLayout.h"

namespace tw::emit {

/// What is subtracted from a row's scores before their exponentials. While all scores are minus
/// infinity the weights must be zeros and not NaN, since a later block may have finite scores.
inline Val shiftFor(Val largest) { return select(eq(largest, -infinity), 0, largest); }

/// Whether the results are zeros for a query whose weights sum to `total`. The total is at least 1,
/// or else NaN or 0 where the softmax is NaN. With no keys the result is an empty sum.
inline Val hasZeroResult(const Frame &frame, const AttentionLayout &attention, Val total) {
  return SoftmaxOp(attention.softmax).getNanToZero() ? ~(total > 0)
                                                     : eq(frame.evaluate(attention.keyCount()), 0);
}

} // namespace tw::emit
