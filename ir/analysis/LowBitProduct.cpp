#include "ir/analysis/LowBitProduct.h"

#include <numeric>

namespace tw {

/// A sum of floats is unrolled over its group, which is therefore no longer than this.
constexpr int64_t usualGroup = 32;

/// The groups' sums are added one after another. Beyond this depth, which is more than any language
/// model has, that would round too much, and the plain generator takes more care.
constexpr int64_t greatestDepth = 1 << 16;

int64_t groupFor(int64_t blockSize, int64_t depth) {
  int64_t longest = blockSize >= depth ? longestGroup : std::gcd(blockSize, longestGroup);
  return std::max(std::gcd(longest, depth), std::min(longest, usualGroup));
}

/// True if each column's codes in a group fill whole words of 32 bits.
static bool fillsWords(const QuantizedWeight &weight, int64_t group) {
  return group >= shortestGroup && group * weight.bits() % (CHAR_BIT * sizeof(uint32_t)) == 0;
}

static bool multipliesIntegers(const LowBitProduct &product) {
  const std::optional<QuantizedOperand> &left = product.activations;
  auto isScaledInteger = [](const QuantizedOperand &operand) {
    return operand.hasWholeZero && !operand.offset && operand.roundedTo == DType::F32;
  };
  return left && left->isSigned() && !left->zero && isScaledInteger(*left) &&
         isScaledInteger(product.weight) &&
         fillsWords(product.weight, groupFor(left->blockSize, left->depth));
}

SmallVector<LowBitProduct, 1> LowBitProduct::match(const KernelStructure &structure) {
  std::optional<SmallVector<Product, 1>> products = Product::match(structure);
  if (!products)
    return {};
  SmallVector<LowBitProduct, 1> matched;
  for (const Product &product : *products) {
    std::optional<QuantizedWeight> weight = QuantizedWeight::match(structure, product);
    if (!weight || !canPack(weight->view) || weight->depth > greatestDepth ||
        !fillsWords(*weight, groupFor(weight->blockSize, weight->depth)))
      return {};
    matched.push_back({product, *weight, QuantizedOperand::match(structure, product, product.lhs)});
  }
  bool areIntegers = llvm::all_of(matched, multipliesIntegers);
  for (LowBitProduct &product : matched) {
    if (!areIntegers)
      product.activations.reset();
    int64_t depth = product.weight.depth;
    product.group = std::min(groupFor(product.weight.blockSize, depth),
                             product.activations ? groupFor(product.activations->blockSize, depth)
                                                 : usualGroup);
  }
  return matched;
}

LoadOp LowBitProduct::contiguousLhs(const KernelStructure &structure) const {
  auto load = lhs.getDefiningOp<LoadOp>();
  if (!load)
    return nullptr;
  Expr rowStart = load.getOffset() - depthPosition(structure, *this);
  return (rowStart.indices() & reducedIndices(dot)).empty() ? load : nullptr;
}

} // namespace tw
