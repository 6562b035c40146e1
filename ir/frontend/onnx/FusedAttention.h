// What ONNX Runtime's attention operators share.

#pragma once

#include "ir/frontend/onnx/Operator.h"

namespace tw::onnx {

/// The scaled product of the queries and the keys, which are `[batch, heads, length, size]`. A
/// "scale" of 0 stands for the usual one.
Formula scaledScores(const Call &call, const Formula &queries, const Formula &keys);

/// `x`, which is `[batch, length, heads * size]` or `[batch, heads, length, size]`, with the first
/// `count` elements of each head rotated, or all for a `count` of 0. The cosines and the sines are
/// the inputs from `tables` on. `positions` are `[batch, length]`.
struct Rotation {
  size_t tables;
  Formula positions;
  int64_t count;
  bool isInterleaved;
};
Formula rotated(const Call &call, const Formula &x, int64_t heads, const Rotation &rotation);

} // namespace tw::onnx
