// Attention whose two products can run on tensor cores.

#pragma once

#include "ir/analysis/StridedView.h"

namespace tw {

struct FlashAttention : Attention {
  /// The heads must have constant sizes. Without `tf32`, the three operands must be widened from
  /// one 16-bit type, though the queries and the keys may then be scaled.
  static std::optional<FlashAttention> match(const KernelStructure &structure, bool tf32);

  /// A thread holds two rows of the result in registers.
  static constexpr int64_t maxHeadSize = 256;
  static constexpr int64_t smallHeadSize = 64;
  /// The rows of one warp's product, and of one warpgroup's.
  static constexpr int64_t warpRows = 16, warpgroupRows = 64;

  /// For `mma.sync`: a row of whole tiles, and one chunk more so that neighbouring rows start in
  /// different banks of shared memory.
  static int64_t sharedRowBytes(int64_t size, DType dtype);
  /// For `wgmma`: whether a multiprocessor has the registers for three warpgroups that compute, or
  /// for two groups with one each.
  bool isLight() const { return std::max(headSize, width) <= smallHeadSize && !hasKeyPosition; }
  /// For `wgmma`: where they fit, the next task's queries arrive during this one.
  int64_t queryStages() const { return std::max(headSize, width) <= maxHeadSize / 2 ? 2 : 1; }
  /// Into how many pieces the keys are cut when the queries make so many groups. The pieces of all
  /// together are at most `most`.
  static Expr piecesFor(const Expr &groups, const Expr &keys, int64_t most);

  /// The views of `queries`, `keys` and `values`, if TMA can address all three at any size; or
  /// else none. Each has a head's elements first, then its rows, and then the batch.
  SmallVector<StridedView, 3> viewsForTma() const;

  /// F32 stands for tf32.
  DType dtype = DType::F32;
  /// What tensor cores read: values of that type.
  Value queries, keys, values;
  /// The product of `q` and `k` is that of `queries` and `keys`, times the positive `scale` and the
  /// scalars in `factors`.
  double scale = 1;
  SmallVector<Value, 2> factors;
  /// The extents of `depth` and `column`.
  int64_t headSize, width;
  /// The indices that share their keys and values: `query`, and any group of heads.
  IndexSet rows;
  /// Whether a score is computed from its key's position, as under a causal mask.
  bool hasKeyPosition = false;
};

/// The number that `value` is, if it is a constant that scores can be scaled by at any time.
std::optional<double> scaleOf(Value value);

/// The f32 that `value` is after a rounding to f16 or bf16; or null.
Value behindRounding(Value value);

} // namespace tw
