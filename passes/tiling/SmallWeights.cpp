#include "passes/tiling/SmallWeights.h"

#include "ir/analysis/DotProduct.h"

namespace tw::tiling {

static bool isSmall(Value weights, const KernelStructure &structure, const Product &product) {
  Expr offset = product.packableRhs(structure).getOffset();
  std::optional<IndexSpace::Bounds> range = structure.space.rangeOf(offset);
  std::optional<Tensor> tensor = computeConstant(weights);
  if (!tensor || !range || !range->low.isNonNegative() ||
      !provablyAtMost(range->high, tensor->numElements() - 1) ||
      !(offset.indices() & product.batch).empty())
    return false;
  int64_t down = offset.strideOf(product.k).value_or(0).constantTerm();
  int64_t across = offset.strideOf(product.n).value_or(0).constantTerm();
  int64_t length = structure.space.extents[product.k].constantTerm();
  int64_t columns = structure.space.extents[product.n].constantTerm();
  int64_t runs = structure.space.volume(product.taps).constantTerm();
  // Two weights of unlike signs never saturate, and their sum is within this limit too.
  constexpr int largestSum = INT16_MAX / UINT8_MAX;
  for (int64_t run = 0; run < runs; ++run)
    for (int64_t k = 0; k + 1 < length; k += 2) {
      const int8_t *row =
          tensor->elements<int8_t>().data() + offset.constantTerm() + (run * length + k) * down;
      for (int64_t n = 0; n < columns; ++n)
        if (std::abs(row[n * across] + row[n * across + down]) > largestSum)
          return false;
    }
  return true;
}

bool hasSmallWeights(const Subject &subject, ArrayRef<Product> products) {
  return llvm::all_of(products, [&](const Product &product) {
    LoadOp load = product.packableRhs(subject.structure);
    return suitsSmallWeights(
               product, load && subject.isConstantInEachLaunch(positionOf(load.getBuffer()))) &&
           llvm::all_of(subject.launches, [&](LaunchOp launch) {
             return isSmall(launch.getInputs()[positionOf(load.getBuffer())], subject.structure,
                            product);
           });
  });
}

bool suitsWeights(const Subject &subject, mlir::Attribute schedule) {
  auto blocked = dyn_cast<ProductScheduleAttr>(schedule);
  auto products =
      blocked && blocked.getSmallWeights() ? Product::match(subject.structure) : std::nullopt;
  return !products || hasSmallWeights(subject, *products);
}

} // namespace tw::tiling
