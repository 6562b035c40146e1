// Results whose innermost axis is too short for a vector, such as a picture's colours.

#pragma once

#include "ir/analysis/KernelStructure.h"

namespace tw {

/// A masked vector costs more than a few elements do one by one.
constexpr int64_t shortestVector = 4;

/// The index that a part's inputs run along, if its stores interleave a few such runs: they
/// have a short innermost index, and this one comes next.
inline std::optional<unsigned> interleavedIndex(const KernelStructure &structure,
                                                const Part &part) {
  std::optional<unsigned> column =
      innermostIndex(StoreOp(part.stores.front()).getOffset(), part.indices);
  if (!column)
    return std::nullopt;
  Expr width = structure.space.extents[*column];
  if (width.asConstant().value_or(0) < 2 || width.constantTerm() >= shortestVector)
    return std::nullopt;
  // Each of the short rows may be reduced too, as by a softmax or a small matrix.
  bool reducesRows = !structure.isPlain(part);
  if (llvm::any_of(structure.reductionsIn(part.values()), [&](Operation *op) {
        return isa<SoftmaxOp>(op) || reducedIndices(op).size() != 1 ||
               !provablyAtMost(structure.space.volume(reducedIndices(op)), shortestVector);
      }))
    return std::nullopt;
  for (unsigned index : (part.indices - IndexSet::of(*column)).list())
    if (llvm::all_of(part.stores,
                     [&](StoreOp store) {
                       return store.getOffset().strideOf(*column) == 1 &&
                              store.getOffset().strideOf(index) == width;
                     }) &&
        (reducesRows || llvm::any_of(part.values(), [&](Value value) {
           return structure.contiguityOf(value, index) > 0;
         })))
      return index;
  return std::nullopt;
}

} // namespace tw
