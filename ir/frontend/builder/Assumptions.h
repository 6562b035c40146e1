// What a graph takes for granted about its dimensions. Each assumption becomes one `tw.guard`.

#pragma once

#include "ir/dialect/Steps.h"
#include "ir/frontend/builder/DataSizes.h"

#include "llvm/ADT/MapVector.h"

namespace tw {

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

  /// From now on nothing is guessed about sizes from data.
  void stopGuessing() { guessesData = false; }

  /// `truncate` forgets what was assumed since `size` gave `count`.
  size_t size() const { return guards.size(); }
  void truncate(size_t count);

  /// Words for what the next `equal` or `atMost` needs, for the error of a run that breaks it.
  /// They must be a literal.
  Assumptions &because(StringRef need) {
    reason = need;
    return *this;
  }
  /// These assume a relation unless the forms decide it. False means that it can never hold.
  [[nodiscard]] bool equal(const Expr &lhs, const Expr &rhs);
  [[nodiscard]] bool atMost(const Expr &lhs, const Expr &rhs);
  [[nodiscard]] bool sameShape(ArrayRef<Expr> lhs, ArrayRef<Expr> rhs);

  /// The same for a relation that a valid call may break, in which case the graph is built again.
  /// They are also false for sizes from data after `stopGuessing`.
  [[nodiscard]] bool guessEqual(const Expr &lhs, const Expr &rhs);
  [[nodiscard]] bool guessAtMost(const Expr &lhs, const Expr &rhs);
  /// True if a broadcast must allow for `size` to be 1, though it is not the constant 1.
  bool mayStretch(const Expr &size) const { return data.areIn(size); }

  /// Assumes that two sizes are equal, and gives the form to use for both.
  std::optional<Expr> unify(const Expr &lhs, const Expr &rhs);
  /// `index`, plus `size` if it is negative.
  Expr fromEnd(const Expr &index, const Expr &size, bool mayChangeSign = false);

  /// Whether a value is expected to stay within its limit in ordinary use.
  enum class Limit : uint8_t { Respected, MayBeReached, Unknown };
  /// `min(value, limit)` and `max(value, limit)`. They assume that the limit has no effect where it
  /// is `Respected`, or where only an empty input could reach it, which keeps shapes polynomials.
  /// They assume nothing where it is `Unknown`, or about sizes from data.
  Expr limitAbove(const Expr &value, const Expr &limit, Limit expectation);
  Expr limitBelow(const Expr &value, const Expr &limit, Limit expectation);

  /// Those that were assumed since `size` gave `first`.
  void createGuards(OpBuilder &builder, size_t first = 0) const;

  DataSizes data;

private:
  void assume(Relation relation, const Expr &lhs, const Expr &rhs);
  bool assumeOrdinary(const Expr &lhs, const Expr &rhs, Limit expectation);

  Location location;
  bool areNamesApart = false, guessesData = true, isGuess = false;
  StringRef reason;
  struct Origin {
    /// The first that needed the guard.
    mlir::LocationAttr node;
    bool isFinal;
    StringRef reason;
  };
  /// By the pair of sides.
  llvm::MapVector<std::pair<Relation, ExprsAttr>, Origin> guards;
};

} // namespace tw
