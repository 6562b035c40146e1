#include "ir/dialect/Symbols.h"

namespace tw {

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
    for (const Expr &expr : exprs)
      expr.walk([&](const Expr::Atom &atom) {
        found |= atom.kind == Expr::Atom::Symbol && name.value_or(atom.name) == atom.name;
      });
  return found;
}

bool namesCounter(const Expr &expr, GraphOp graph) {
  auto isDimension = [&](const Expr &symbol) {
    return llvm::any_of(graph.getBody().getArguments(),
                        [&](Value input) { return llvm::is_contained(shapeOf(input), symbol); });
  };
  bool found = false;
  expr.walk([&](const Expr::Atom &atom) {
    found |= atom.kind == Expr::Atom::Symbol && !isDimension(Expr::symbol(atom.name));
  });
  return found;
}

} // namespace tw
