// The dimensions that a graph's steps define, as the builder knows them. A guess about an input's
// dimension costs one more compilation if it is wrong, but these change with the data, so the
// builder treats them exactly wherever that is cheap.

#pragma once

#include "ir/dialect/Dialect.h"

#include <map>

namespace tw {

class DataSizes {
public:
  enum Kind : uint8_t {
    /// The size of some axis, or the number of a step.
    Plain,
    /// A number that is read from a tensor is its positive part less its negative part.
    PositivePart,
    NegativePart
  };

  struct Symbol {
    Kind kind = Plain;
    /// Null while the loop that defines it is being built.
    Operation *step = nullptr;
    /// Whether ops that are built now can use it.
    bool isInReach = true;
  };

  /// A new dimension, whose name is `hint` unless that is taken.
  std::string add(StringRef hint, Kind kind, GraphOp graph);
  Symbol &operator[](StringRef name) { return symbols[name]; }
  /// Null for an input's dimension.
  const Symbol *find(StringRef name) const;

  bool areIn(const Expr &expr) const {
    return has(expr, [](const Symbol &) { return true; });
  }
  bool areIn(const Expr &expr, Kind kind) const {
    return has(expr, [&](const Symbol &symbol) { return symbol.kind == kind; });
  }
  bool isInReach(const Expr &expr) const {
    return !has(expr, [](const Symbol &symbol) { return !symbol.isInReach; });
  }
  /// `expr` with 0 for each symbol of `kind`.
  Expr without(const Expr &expr, Kind kind) const;

  /// `leave` puts the symbols that were added since `size` gave `count` out of reach.
  size_t size() const { return order.size(); }
  void leave(size_t count);

  /// What some sizes are unless a bound cuts them short, as that of `x[i : i + 1]` is.
  std::map<Expr, int64_t, Expr::Less> usual;

private:
  bool has(const Expr &expr, llvm::function_ref<bool(const Symbol &)> matches) const;

  llvm::StringMap<Symbol> symbols;
  SmallVector<StringRef> order;
  /// For each hint, how often it has been given.
  llvm::StringMap<unsigned> hints;
};

} // namespace tw
