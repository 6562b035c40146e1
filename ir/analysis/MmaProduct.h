// A product as a GPU's tensor cores take it: the type of its operands, and how they lie in memory.

#pragma once

#include "ir/analysis/StridedView.h"

namespace tw {

struct MmaOperand {
  /// As wide as the product's `dtype`.
  Value value;
  /// The product's rows, or its columns.
  IndexSet own;
  /// True if its elements are neighbours along the depth, rather than along `own`. Tensor cores
  /// take bytes only this way round, so for them it is true however they lie in memory.
  bool isAlongDepth;
  /// If it is a plain load that runs along those neighbours.
  std::optional<StridedView> view;
  /// True if the view has the whole depth as its first axis, with no gaps between the taps.
  bool isOneRun = false;
  /// The same with its axes as TMA needs them: the neighbours, the other side of a block, and the
  /// taps and batches; or, for more than one index of rows, those of a map of pixels.
  std::optional<StridedView> tmaView;
};

struct MmaProduct : Product {
  /// Like `Product::match`. With `tf32` it takes any f32 operands, and otherwise only those that
  /// are all widened from f16, all from bf16, or all from bytes.
  static std::optional<SmallVector<MmaProduct, 1>> match(const KernelStructure &structure,
                                                         bool tf32);
  /// Products of f32 operands that are split into bf16 parts, and so keep their accuracy.
  static std::optional<SmallVector<MmaProduct, 1>> matchSplit(const KernelStructure &structure);
  /// What `mma.sync` takes: as `match`, or else operands of f64.
  static std::optional<SmallVector<MmaProduct, 1>> matchForMma(const KernelStructure &structure,
                                                               bool tf32);
  /// What `wgmma` takes: as `match`, or else split operands.
  static std::optional<SmallVector<MmaProduct, 1>> matchForWgmma(const KernelStructure &structure,
                                                                 bool tf32);

  /// A step through the depth is this many bytes of each operand's line: the width of the swizzle.
  static constexpr int64_t stepBytes = 128;
  int64_t stepDepth() const { return stepBytes / sizeOf(dtype); }

  /// The steps of a split right operand whose parts are in shared memory at once, and the bytes of
  /// one column's parts in a step.
  static constexpr int64_t partStages = 3, partBytes = 3 * stepBytes / 2;
  /// What the copies of one step bring for a block.
  static constexpr int64_t slotBytes(int64_t rows, int64_t columns, bool isPrepacked) {
    return rows * stepBytes + columns * (isPrepacked ? partBytes : stepBytes);
  }

  /// How much longer tensor cores take for a step: a split one is six products of half the depth.
  int64_t stepCost() const { return isSplit ? 3 : 1; }

  /// Zero if the product's depth suits tensor cores, and otherwise positive.
  Expr excessDepth(const KernelStructure &structure) const;

  /// True of a split product whose right operand, if it is a weight, can be split ahead.
  bool canPrepack(const KernelStructure &structure) const;

  /// False if TMA can address the operands at no sizes.
  bool suitsTma() const { return left.tmaView && right.tmaView; }
  /// True if it can at all sizes.
  bool alwaysSuitsTma() const;

  /// F32, or I32 for bytes, or F64.
  DType sumType() const { return dtypeOf(lhs); }

  /// The left operand's type: F16, BF16, I8, U8, F64, or F32 for tf32 and for split operands. The
  /// right operand's may differ only in its sign.
  DType dtype;
  MmaOperand left, right;
  bool isSplit = false;
};

} // namespace tw
