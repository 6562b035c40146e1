// Which products a CPU can compute with dot-product instructions.

#pragma once

#include "ir/analysis/KernelStructure.h"

namespace tw {

/// True if the operands are bytes, or if they are bf16, come in pairs along the depth, and the
/// right one is a weight.
inline bool suitsDotProduct(const KernelStructure &structure, const Product &product,
                            bool isPrepacked) {
  auto isBf16 = [](Value operand) { return dtypeOf(narrowBehind(operand)) == DType::BF16; };
  return product.isInteger() || (isPrepacked && isBf16(product.lhs) && isBf16(product.rhs) &&
                                 exactDiv(structure.space.extents[product.k], 2));
}

/// True if the product is of u8 by i8, and its weights are prepacked.
inline bool suitsSmallWeights(const Product &product, bool isPrepacked) {
  return isPrepacked && dtypeOf(narrowBehind(product.lhs)) == DType::U8 &&
         dtypeOf(narrowBehind(product.rhs)) == DType::I8;
}

} // namespace tw
