// Attention whose two products can run on tensor cores.

#pragma once

#include "ir/analysis/AttentionLayout.h"
#include "ir/analysis/StridedView.h"

namespace tw {

/// Its matrices hold what tensor cores read, which are values of type `dtype`.
struct FlashAttention : AttentionLayout {
  /// The heads must have constant sizes. Without `tf32`, the three operands must be widened from
  /// one 16-bit type, though the queries and the keys may then be scaled.
  static std::optional<FlashAttention> match(const KernelStructure &structure, bool tf32);
  /// As `match`, or else attention of f32 that keeps its accuracy.
  static std::optional<FlashAttention> matchAny(const KernelStructure &structure, bool tf32);

  FlashAttention withoutStoredMask() const {
    FlashAttention plain = *this;
    plain.storedMask.reset();
    return plain;
  }
  /// The same attention with each group of heads that share their keys and values as one head.
  FlashAttention withGroupedHeads() const;

  /// The limit comes from the registers, in which a thread holds its part of two result rows.
  static constexpr int64_t maxHeadSize = 256;
  static constexpr int64_t smallHeadSize = 64;
  /// The rows of one warp's product, and of one warpgroup's.
  static constexpr int64_t warpRows = 16, warpgroupRows = 64;

  /// For `mma.sync`: a row of whole tiles, and one chunk more so that neighbouring rows start in
  /// different banks of shared memory.
  static int64_t sharedRowBytes(int64_t size, DType dtype);
  /// For `wgmma`: whether a multiprocessor has the registers for three warpgroups that compute, or
  /// for two groups with one each.
  bool needsFewRegisters() const {
    return std::max(headSize, width) <= smallHeadSize && !isTriangular();
  }
  /// Whether some blocks of keys may turn out to be hidden.
  bool skipsKeys() const { return hasKeyPosition || storedMask; }
  /// Whether that likely depends on the queries, so that late ones have the most work.
  bool isTriangular() const { return hasKeyPosition || relatesPositions; }
  /// Whether the formula of the scores varies with the rows, other than through the product.
  bool maskReadsRows() const;
  /// For `wgmma`: room for two blocks of queries if they fit, so that the next can load early.
  int64_t queryStages() const { return std::max(headSize, width) <= maxHeadSize / 2 ? 2 : 1; }
  /// The number of pieces to split the keys into, where the queries alone make `groups` groups of
  /// threads. Splitting makes at most `most` groups.
  static Expr piecesFor(const Expr &groups, const Expr &keys, int64_t most);

  /// The views of `queries`, `keys` and `values`, if TMA can address all three at any size; or
  /// else none. The axes are `inner`, the rows, and then the heads, which must not be grouped.
  SmallVector<StridedView, 3> viewsForTma() const;

  /// F32 stands for tf32, or for pairs of those if `isSplit`.
  DType dtype = DType::F32;
  bool isSplit = false;
  /// The product of `q` and `k` is that of `queries` and `keys`, times the positive `scale` and the
  /// scalars in `factors`.
  double scale = 1;
  SmallVector<Value, 2> factors;
  /// The extents of `depth` and `column`.
  int64_t headSize, width;
  /// Whether a score is computed from its key's position, as under a causal mask.
  bool hasKeyPosition = false;

  /// If the formula reads memory for each key, and all heads share what it reads: the indices of
  /// the batch which that varies with. Absent too where the schedule does not map the mask.
  std::optional<IndexSet> storedMask;
  /// Whether such a mask compares or looks up a query with a key, unlike mere padding.
  bool relatesPositions = false;
};

/// The number in `value`, if it is a positive constant so moderate that it may scale the scores
/// instead of an operand.
std::optional<double> scaleOf(Value value);

/// If `value` is an f32 rounded to f16 or bf16 and widened again, the original f32; or else null.
Value behindRounding(Value value);

} // namespace tw
