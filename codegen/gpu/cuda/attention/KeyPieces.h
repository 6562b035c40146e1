// Splits the keys among groups where there are too few queries to fill the GPU, as in a decoder's
// step. Each piece leaves its softmax unfinished in scratch memory, and a second stage joins them
// in a fixed order.

#pragma once

#include "codegen/gpu/cuda/attention/OnlineSoftmax.h"

namespace tw::gpu {

class KeyPieces {
public:
  KeyPieces(const AttentionShape &shape, int64_t mostPieces);

  /// The threads in a group of the second stage.
  static constexpr int64_t joiningThreads = 128;

  /// The number of pieces, which depends on the call's sizes alone.
  const Expr &count() const { return pieces; }
  KeySpan spanOf(Val piece) const;

  /// Stores a warp's results if the keys are in one piece, and otherwise saves them for `join`.
  void finish(const OnlineSoftmax &softmax, ArrayRef<Val> sums, Val firstRow, Val piece) const;
  /// The second stage. It returns the number of groups.
  Expr join() const;

private:
  /// One piece's partial result for a row, where rows are numbered across all heads. It holds the
  /// sums, then the largest score, and then the total of the weights.
  Ptr recordOf(Val row, Val piece) const;

  const AttentionShape &shape;
  Frame &frame;
  GpuEmitter &e;
  Expr pieces;
  /// The number of floats in a record's sums, and in the whole record.
  int64_t sumsSize, recordSize;
  Ptr records;
};

} // namespace tw::gpu
