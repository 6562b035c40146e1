#include "passes/tiling/WinogradWeights.h"

#include "passes/Passes.h"

#include <bit>
#include <cmath>

namespace tw::tiling {
namespace {

/// What is known of the weights of one result channel.
struct Filter {
  void add(float weight) {
    float size = std::abs(weight);
    auto bits = std::bit_cast<uint32_t>(size);
    // A power of two is its own lowest bit, and clearing a bit of its exponent gives about that.
    float lowestBit = size - std::bit_cast<float>(bits & (bits - 1));
    largestBits = std::max(largestBits, bits);
    zeros += bits == 0 ? 1 : 0;
    if (bits != 0 && lowestBit < unit)
      unit = lowestBit;
  }

  bool suits(int64_t depth) const {
    constexpr float largestWeight = 0x1p40F; // The run-time check's limits count on it.
    constexpr float smallInteger = 0x1p11F;
    auto largest = std::bit_cast<float>(largestBits);
    return zeros == depth ||
           (largest <= largestWeight && largest > smallInteger * unit && zeros <= depth / 4);
  }

  /// Of the largest size. As bits, a NaN is larger than any number.
  uint32_t largestBits = 0;
  /// Every weight is a multiple of about this.
  float unit = std::numeric_limits<float>::infinity();
  int64_t zeros = 0;
};

} // namespace

bool suitWinograd(Value weights, const Stencil &stencil, const KernelStructure &structure) {
  std::optional<Tensor> tensor = computeConstant(weights);
  if (!tensor)
    return false;
  const Product &product = stencil.product;
  Expr offset = LoadOp(stencil.weights).getOffset();
  int64_t down = offset.strideOf(product.k).value_or(0).constantTerm();
  int64_t across = offset.strideOf(product.n).value_or(0).constantTerm();
  int64_t depth = structure.space.volume(reducedIndices(product.dot)).constantTerm();
  int64_t columns = structure.space.extents[product.n].constantTerm();
  std::optional<IndexSpace::Bounds> range = structure.space.rangeOf(offset);
  if (!range || !range->low.isNonNegative() ||
      !provablyAtMost(range->high, tensor->numElements() - 1))
    return false;

  std::vector<Filter> filters(columns);
  withCppType(tensor->dtype, [&]<typename T>(T) {
    if constexpr (FloatElement<T>) {
      const T *first = tensor->elements<T>().data() + offset.constantTerm();
      for (int64_t k = 0; k < depth; ++k)
        for (int64_t n = 0; n < columns; ++n)
          filters[n].add(static_cast<float>(first[k * down + n * across]));
    }
  });
  return llvm::all_of(filters, [&](const Filter &filter) { return filter.suits(depth); });
}

} // namespace tw::tiling
