// The loop indices of a kernel, and what their ranges let us prove about its index maps.

#pragma once

#include "ir/expr/Expr.h"

namespace tw {

/// The indices `d0`, `d1`, ..., where `0 <= d<n> < extents[n]`. Its conclusions hold at the points
/// of the space, so they may take any extent to be at least one.
class IndexSpace {
public:
  IndexSpace() = default;
  explicit IndexSpace(llvm::ArrayRef<Expr> extents) : extents(extents) {}

  /// Adds an index and returns it, or returns 0 for an extent of one.
  Expr add(const Expr &extent);
  /// A position that runs over all of `shape`.
  Shape addAll(llvm::ArrayRef<Expr> shape);

  /// The number of points that `indices` span.
  Expr volume(IndexSet indices) const;

  /// Inclusive bounds that hold no index.
  struct Bounds {
    Expr low, high;
  };
  std::optional<Bounds> boundsOf(const Expr &expr) const;
  /// The least and the greatest value, if `expr` has a stride for each index that holds no other.
  std::optional<Bounds> rangeOf(const Expr &expr) const;
  /// True if `0 <= expr < limit` can be proved.
  bool isBelow(const Expr &expr, const Expr &limit) const;

  /// Removes the divisions that the ranges make needless: `(32 * d0 + d1) mod 32` is `d1` if `d1`
  /// is below 32, and `32 * (d0 floordiv 32) + d0 mod 32` is `d0`.
  Expr simplify(const Expr &expr) const;

  Shape extents;

private:
  std::optional<Bounds> boundsOf(const Expr::AtomRef &atom) const;
  Expr simplifyDivision(Expr::Atom::Kind kind, const Expr &lhs, const Expr &rhs) const;
  Expr recombine(const Expr &expr) const;
};

/// How many divisions and remainders of an index `expr` holds.
unsigned countIndexDivisions(const Expr &expr);

} // namespace tw
