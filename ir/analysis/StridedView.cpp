#include "ir/analysis/StridedView.h"

#include "ir/dialect/Symbols.h"

namespace tw {

std::optional<StridedView> StridedView::of(Operation *access, ArrayRef<unsigned> indices) {
  auto kernel = access->getParentOfType<KernelOp>();
  Expr whole = indexMapOf(access).value_or(0);
  GraphOp graph = graphOf(kernel->getParentOfType<ModuleOp>());
  if (whole.strideOf(indices.front()) != 1 || (graph && changesInCall(whole, graph)))
    return std::nullopt;
  auto store = dyn_cast<StoreOp>(access);
  Value buffer = store ? store.getBuffer() : cast<LoadOp>(access).getBuffer();
  StridedView view{cast<mlir::BlockArgument>(buffer).getArgNumber(),
                   cast<BufferType>(buffer.getType()).getDtype(), whole};
  for (unsigned index : indices) {
    if (!whole.indices().contains(index))
      continue;
    std::optional<Expr> stride = whole.strideOf(index);
    if (!stride || !stride->indices().empty())
      return std::nullopt;
    view.axes.push_back({index, kernel.getExtents()[index], *stride});
    view.offset = view.offset.withIndex(index, 0);
  }
  return view.offset.indices().empty() ? std::optional(view) : std::nullopt;
}

Expr StridedView::misalignment() const {
  int64_t elements = alignment / sizeOf(dtype);
  Expr total = mod(offset, elements);
  for (const Axis &axis : llvm::drop_begin(axes))
    total += mod(axis.stride, elements) + max(-axis.stride, 0);
  return total;
}

} // namespace tw
