// Turns expressions into the straight-line program that the runtime evaluates on each call.

#pragma once

#include "ir/expr/Expr.h"
#include "runtime/core/Executable.h"

#include <map>

namespace tw {

class SizeTable {
public:
  /// Appends to the `sizeOps` of `executable`, whose symbols must be set before it is used.
  explicit SizeTable(rt::Executable &executable) : executable(executable) {}

  /// Where the value of `expr`, which has no index, will be.
  rt::SizeRef refer(const Expr &expr);
  rt::SizeRef sum(rt::SizeRef lhs, rt::SizeRef rhs) { return append({rt::SizeOp::Add, lhs, rhs}); }
  /// Makes the symbol `name` stand for `value` in later expressions. Gives the symbol's own place.
  rt::SizeRef bind(llvm::StringRef name, rt::SizeRef value);

  /// `forget` keeps later sizes from using those that were appended since `mark`, as it must
  /// for the sizes of a body that may not run.
  rt::SizeRef mark() const { return executable.symbols.size() + executable.sizeOps.size(); }
  void forget(rt::SizeRef since) {
    std::erase_if(known, [&](const auto &entry) { return entry.second >= since; });
  }

private:
  rt::SizeRef refer(const Expr::Atom &atom);
  rt::SizeRef placeOf(llvm::StringRef symbol);
  rt::SizeRef append(rt::SizeOp op);

  rt::Executable &executable;
  llvm::StringMap<rt::SizeRef> symbols, bound;
  std::map<std::tuple<rt::SizeOp::Kind, rt::SizeRef, rt::SizeRef, int64_t>, rt::SizeRef> known;
};

} // namespace tw
