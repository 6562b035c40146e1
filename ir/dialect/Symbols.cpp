#include "ir/dialect/Symbols.h"

namespace tw {

void forEachSymbol(ArrayRef<Expr> exprs, llvm::function_ref<void(StringRef)> visit) {
  for (const Expr &expr : exprs)
    expr.walk([&](const Expr::Atom &atom) {
      if (atom.kind == Expr::Atom::Symbol)
        visit(atom.name);
    });
}

Shape exprsInTypes(Operation *op) {
  Shape exprs;
  for (mlir::Type type : op->getResultTypes())
    if (auto tensor = dyn_cast<TensorType>(type))
      llvm::append_range(exprs, tensor.getShape());
  return exprs;
}

Shape exprsInAttributes(Operation *op) {
  Shape exprs;
  for (mlir::NamedAttribute attribute : op->getAttrDictionary()) {
    if (auto one = dyn_cast<ExprAttr>(attribute.getValue()))
      exprs.push_back(one.getValue());
    else if (auto many = dyn_cast<ExprsAttr>(attribute.getValue()))
      llvm::append_range(exprs, many.getValues());
  }
  return exprs;
}

bool usesSymbol(Operation *op, std::optional<StringRef> name) {
  bool found = false;
  for (const Shape &exprs : {exprsInTypes(op), exprsInAttributes(op)})
    forEachSymbol(exprs, [&](StringRef used) { found |= name.value_or(used) == used; });
  return found;
}

bool changesInCall(const Expr &expr, GraphOp graph) {
  auto isDimension = [&](const Expr &symbol) {
    return llvm::any_of(graph.getBody().getArguments(),
                        [&](Value input) { return llvm::is_contained(shapeOf(input), symbol); });
  };
  bool found = false;
  forEachSymbol(expr, [&](StringRef name) { found |= !isDimension(Expr::symbol(name)); });
  return found;
}

int64_t valueAtSize(const Expr &expr, int64_t size) {
  DimValues dims;
  forEachSymbol(expr, [&](StringRef name) { dims[name] = size; });
  return expr.withDims(dims).asConstant().value_or(0);
}

} // namespace tw
