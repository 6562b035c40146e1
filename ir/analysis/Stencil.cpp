#include "ir/analysis/Stencil.h"

namespace tw {

std::optional<Stencil> Stencil::match(const KernelStructure &structure) {
  constexpr int64_t side = 3;
  std::optional<SmallVector<Product, 1>> products = Product::match(structure);
  if (!products || products->size() != 1 || products->front().taps.size() != 1)
    return std::nullopt;
  const Product &product = products->front();
  LoadOp input = loadBehind(product.lhs);
  LoadOp weights = product.packableRhs(structure);
  if (!input || !weights || product.isInteger() ||
      !(structure.indicesOf(product.rhs) & product.batch).empty())
    return std::nullopt;
  // Winograd's method stores some patches twice, and a range would keep the first values.
  if (llvm::any_of(product.part->stores, [](StoreOp store) { return store.getRange(); }))
    return std::nullopt;

  // A row of the window is one run of three pixels.
  unsigned tap = product.taps.list().front();
  int64_t run = structure.space.extents[product.k].constantTerm();
  const Expr &offset = input.getOffset();
  std::optional<Expr> down = offset.strideOf(tap);
  if (structure.space.extents[tap] != side || run == 0 || run % side != 0 ||
      offset.strideOf(product.k) != 1 || !down || !down->indices().empty())
    return std::nullopt;
  std::optional<unsigned> y;
  std::optional<unsigned> x;
  for (unsigned index : product.rows.list()) {
    if (offset.strideOf(index) == run / side)
      x = index;
    else if (offset.strideOf(index) == down)
      y = index;
  }
  if (!y || !x)
    return std::nullopt;
  return Stencil{product, input, weights, *y, *x, run / side};
}

} // namespace tw
