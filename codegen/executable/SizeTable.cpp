#include "codegen/executable/SizeTable.h"

#include "llvm/ADT/STLExtras.h"

namespace tw {

using rt::SizeOp;
using rt::SizeRef;

SizeRef SizeTable::append(SizeOp op) {
  auto [entry, isNew] = known.try_emplace({op.kind, op.lhs, op.rhs, op.constant}, mark());
  if (isNew)
    executable.sizeOps.push_back(op);
  return entry->second;
}

SizeRef SizeTable::placeOf(llvm::StringRef symbol) {
  if (symbols.empty())
    for (auto [position, name] : llvm::enumerate(executable.symbols))
      symbols[name] = position;
  return symbols.at(symbol);
}

SizeRef SizeTable::bind(llvm::StringRef name, SizeRef value) {
  bound[name] = value;
  return placeOf(name);
}

SizeRef SizeTable::refer(const Expr::Atom &atom) {
  if (atom.isLeaf())
    return bound.contains(atom.name) ? bound.lookup(atom.name) : placeOf(atom.name);
  SizeOp::Kind kind = atom.kind == Expr::Atom::Min ? SizeOp::Min : SizeOp::Max;
  if (atom.isDivision())
    kind = atom.kind == Expr::Atom::Mod ? SizeOp::Mod : SizeOp::FloorDiv;
  return append({kind, refer(atom.lhs), refer(atom.rhs)});
}

SizeRef SizeTable::refer(const Expr &expr) {
  auto constant = [&](int64_t value) { return append({SizeOp::Constant, 0, 0, value}); };
  std::optional<SizeRef> sum;
  for (const Expr::Term &term : expr.terms()) {
    SizeRef product = refer(*term.factors.front());
    for (const Expr::AtomRef &factor : llvm::drop_begin(term.factors))
      product = append({SizeOp::Mul, product, refer(*factor)});
    if (term.coefficient != 1)
      product = append({SizeOp::Mul, product, constant(term.coefficient)});
    sum = sum ? append({SizeOp::Add, *sum, product}) : product;
  }
  if (!sum)
    return constant(expr.constantTerm());
  return expr.constantTerm() == 0 ? *sum
                                  : append({SizeOp::Add, *sum, constant(expr.constantTerm())});
}

} // namespace tw
