// A CPU's schedule for products with quantised weights.

#include "ir/analysis/LowBitProduct.h"
#include "passes/tiling/ChooseSchedule.h"

namespace tw::tiling {

/// With few rows a task streams about this many bytes of codes, in half a microsecond. Much longer
/// tasks leave one thread waiting for the other at the end of a small product.
constexpr int64_t streamedBytes = 12 << 10;

mlir::Attribute preferLowBit(const Subject &subject, ProductScheduleAttr plain) {
  SmallVector<LowBitProduct, 1> products = LowBitProduct::match(subject.structure);
  auto hasConstantWeights = [&](const LowBitProduct &product) {
    return llvm::all_of(product.weight.inputs(),
                        [&](unsigned input) { return subject.isConstantInEachLaunch(input); });
  };
  if (products.empty() || !subject.enabled.has(Optimization::Prepack) ||
      !llvm::all_of(products, hasConstantWeights))
    return plain;

  const Target &target = subject.target;
  const LowBitProduct &first = products.front();
  int64_t depth = first.weight.depth;
  int64_t lanes = plain.getLanes();
  int64_t panelBytes = first.groups() * first.group * panelColumns * first.weight.bits() / CHAR_BIT;
  int64_t fewN = std::max<int64_t>(streamedBytes / panelBytes, 1) * panelColumns;
  // Up to this many rows, decoding floats again for each four rows costs less than storing them.
  // With narrower vectors, the loads of the rows' elements set the pace.
  int64_t fewRows = first.activations || lanes == panelColumns ? 8 : 4;
  if (!first.activations) {
    // The plain generator reads a convolution's windows where they are, which gains more than
    // packed codes do. With one block, the depth has several indices only for the rows' sake.
    bool isContiguous = first.contiguousLhs(subject.structure);
    if (!isContiguous && first.directLhs() && first.weight.blockSize == depth)
      return plain;
    // Rows that must be copied are copied whole, so a block has fewer of them.
    constexpr int64_t copiedRows = 128;
    int64_t blockM = isContiguous ? plain.getBlockM() : copiedRows;
    constexpr int64_t wholeGroups = 32;
    return LowBitScheduleAttr::get(subject.context(), lanes, plain.getTileM(), plain.getTileN(),
                                   blockM, plain.getBlockN(),
                                   alignUp(plain.getBlockK(), wholeGroups), fewRows, fewN, false);
  }

  // Half of the registers hold sums. Two vectors of columns halve the loads of activations.
  int64_t tileN = std::max(2 * lanes, panelColumns);
  int64_t tileM = target.vectorRegisters / 2 / (tileN / lanes);
  // A block's rows fill a quarter of L2. Its columns are few, so that the tasks are many.
  constexpr int64_t mostRows = 64;
  constexpr int64_t blockN = 64;
  int64_t blockM = std::clamp(target.l2Bytes / 4 / depth / tileM * tileM, 2 * tileM, mostRows);
  return LowBitScheduleAttr::get(subject.context(), lanes, tileM, tileN, blockM, blockN,
                                 longestGroup, fewRows, fewN, target.hasByteDot);
}

} // namespace tw::tiling
