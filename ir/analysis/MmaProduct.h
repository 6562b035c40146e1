// A product as a GPU's tensor cores take it: the type of its operands, and how they lie in memory.

#pragma once

#include "ir/analysis/StridedView.h"

namespace tw {

/// The f16 or bf16 that `value` widens, or null.
Value halfBehind(Value value);

struct MmaOperand {
  /// Of the product's `dtype`.
  Value value;
  /// The product's rows, or its columns.
  IndexSet own;
  /// True if its elements are neighbours along the depth, rather than along `own`.
  bool isAlongDepth;
  /// If it is a plain load that runs along those neighbours.
  std::optional<StridedView> view;
  /// The same with its axes as TMA needs them: the neighbours, the other side of a block, and the
  /// taps and batches; or, for more than one index of rows, those of a map of pixels.
  std::optional<StridedView> tmaView;
};

struct MmaProduct : Product {
  /// Like `Product::match`. With `tf32` it takes any f32 operands, and otherwise only those that
  /// are all widened from f16, or all from bf16.
  static std::optional<SmallVector<MmaProduct, 1>> match(const KernelStructure &structure,
                                                         bool tf32);

  /// A step through the depth is this many bytes of each operand's line: the width of the swizzle.
  static constexpr int64_t stepBytes = 128;
  int64_t stepDepth() const { return stepBytes / sizeOf(dtype); }

  /// Tensor cores truncate as they add. Over this depth that loses about as much as rounding to
  /// f16.
  static constexpr int64_t deepest = 1 << 18;

  /// False if TMA can address the operands at no sizes.
  bool suitsTma() const { return left.tmaView && right.tmaView; }
  /// True if it can at all sizes.
  bool alwaysSuitsTma() const;

  /// F16, BF16, or F32 for tf32.
  DType dtype;
  MmaOperand left, right;
};

} // namespace tw
