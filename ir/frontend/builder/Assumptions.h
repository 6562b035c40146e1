// What a graph takes for granted about its dimensions. Each assumption becomes one `tw.guard`.

#pragma once

#include "ir/dialect/Dialect.h"

#include "llvm/ADT/MapVector.h"

namespace tw {

/// No axis is this long, and the sum of two such numbers does not overflow.
constexpr int64_t beyondAnySize = int64_t{1} << 61;

/// Limits a constant to `beyondAnySize` either way. Files write "to the end" as the largest
/// integer.
Expr saturate(const Expr &value);

class Assumptions {
public:
  explicit Assumptions(Location location) : location(location) {}

  /// The node that later assumptions are made for.
  void setLocation(Location node) { location = node; }
  /// From now on two different polynomials, such as `batch` and `seq`, are never equal. A file's
  /// names for one size often differ, but in a graph that a person writes that is a mistake.
  void keepNamesApart() { areNamesApart = true; }

  /// `truncate` forgets what was assumed since `size` gave `count`.
  size_t size() const { return guards.size(); }
  void truncate(size_t count);

  /// These assume a relation unless the forms decide it. False means that it can never hold.
  [[nodiscard]] bool equal(const Expr &lhs, const Expr &rhs);
  [[nodiscard]] bool atMost(const Expr &lhs, const Expr &rhs);
  [[nodiscard]] bool sameShape(ArrayRef<Expr> lhs, ArrayRef<Expr> rhs);

  /// Assumes that two sizes are equal, and gives the form to use for both.
  std::optional<Expr> unify(const Expr &lhs, const Expr &rhs);
  /// `index`, plus `size` if it is negative.
  Expr fromEnd(const Expr &index, const Expr &size);

  /// Whether a value is expected to stay within its limit in ordinary use.
  enum class Limit : uint8_t { Respected, MayBeReached };
  /// `min(value, limit)` and `max(value, limit)`. They assume that the limit has no effect where it
  /// is `Respected`, or where only an empty input could reach it, which keeps shapes polynomials.
  Expr limitAbove(const Expr &value, const Expr &limit, Limit expectation);
  Expr limitBelow(const Expr &value, const Expr &limit, Limit expectation);

  void createGuards(OpBuilder &builder) const;

private:
  void assume(Relation relation, const Expr &lhs, const Expr &rhs);
  bool assumeOrdinary(const Expr &lhs, const Expr &rhs, Limit expectation);

  Location location;
  bool areNamesApart = false;
  /// The pair of sides, and the first node that needed it.
  llvm::MapVector<std::pair<Relation, ExprsAttr>, mlir::LocationAttr> guards;
};

} // namespace tw
