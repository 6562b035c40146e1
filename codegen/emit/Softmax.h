// The rules at the edges of an online softmax, which every attention's generator must keep.

#pragma once

#include "codegen/emit/Frame.h"

namespace tw::emit {

/// A product of a query and a key beyond this counts as infinite, and so may be ignored behind a
/// mask. It leaves room for any scale below the lowest f32, with which exporters mask.
constexpr double largestProduct = 0x1p100;

/// What is taken from a row's scores before their exponentials. While all are minus infinity the
/// weights must be zeros and not NaN, since a later block may yet have others.
inline Val shiftFor(Val largest) { return select(eq(largest, -infinity), 0, largest); }

/// Whether the results are zeros for a query whose weights sum to `total`. That is at least 1,
/// unless the softmax is NaN: then it is NaN or 0. With no keys the result is an empty sum.
inline Val hasZeroResult(const Frame &frame, const Attention &attention, Val total) {
  return SoftmaxOp(attention.softmax).getNanToZero()
             ? ~(total > 0)
             : eq(frame.evaluate(frame.extent(attention.key)), 0);
}

} // namespace tw::emit
