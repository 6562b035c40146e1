// The products that a CPU runs straight from the codes of their quantised weights.

#pragma once

#include "ir/analysis/QuantizedWeight.h"

namespace tw {

struct LowBitProduct : Product {
  /// One for each part that is not plain, if all of those are such products, and otherwise none.
  /// Either all of them have `activations`, or none has.
  static SmallVector<LowBitProduct, 1> match(const KernelStructure &structure);

  int64_t groups() const { return llvm::divideCeilSigned(weight.depth, group); }
  /// The left operand, if it is a load whose rows are contiguous.
  LoadOp contiguousLhs(const KernelStructure &structure) const;

  QuantizedWeight weight;
  /// The left operand, if it is i8 with a scale, so that a group's sum is one of integers.
  std::optional<QuantizedOperand> activations;
  /// The depth is taken in groups of this many positions, over which no parameter of either operand
  /// varies. It is a power of two from 16 to 128.
  int64_t group = 0;
};

/// A unit attribute of a `tw.matmul`, which lets a CPU quantise its left operand.
constexpr llvm::StringLiteral mayQuantizeName = "tw.may_quantize";

/// In the longest group, the work for the scales is a twentieth of the whole.
constexpr int64_t shortestGroup = 16, longestGroup = 128;
/// The weights are packed in panels of this many columns: a cache line of 32-bit words.
constexpr int64_t panelColumns = 16;

/// The group for blocks of `blockSize`, or less than the shortest if they suit none. A group longer
/// than 32 divides the depth, so that little is lost to padding.
int64_t groupFor(int64_t blockSize, int64_t depth);

} // namespace tw
