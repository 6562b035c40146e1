#include "ir/frontend/builder/DataSizes.h"

#include "ir/dialect/Symbols.h"

namespace tw {

std::string DataSizes::add(StringRef hint, Kind kind, GraphOp graph) {
  SmallVector<std::string> dims = graph.getSymbols();
  std::string name;
  do {
    unsigned number = ++hints[hint];
    name = number == 1 ? hint.str() : fmt::format("{}#{}", hint, number);
  } while (symbols.contains(name) || llvm::is_contained(dims, name) || name == "step");
  order.push_back(symbols.try_emplace(name, Symbol{kind}).first->first());
  return name;
}

const DataSizes::Symbol *DataSizes::find(StringRef name) const {
  auto found = symbols.find(name);
  return found == symbols.end() ? nullptr : &found->second;
}

bool DataSizes::has(const Expr &expr, llvm::function_ref<bool(const Symbol &)> matches) const {
  bool found = false;
  if (!symbols.empty())
    forEachSymbol(expr, [&](StringRef name) {
      const Symbol *symbol = find(name);
      found |= symbol && matches(*symbol);
    });
  return found;
}

Expr DataSizes::without(const Expr &expr, Kind kind) const {
  return expr.rewrite([&](const Expr::Atom &atom) -> std::optional<Expr> {
    const Symbol *symbol = atom.kind == Expr::Atom::Symbol ? find(atom.name) : nullptr;
    return symbol && symbol->kind == kind ? std::optional<Expr>(0) : std::nullopt;
  });
}

void DataSizes::leave(size_t count) {
  for (StringRef name : llvm::drop_begin(order, count))
    symbols[name].isInReach = false;
}

} // namespace tw
