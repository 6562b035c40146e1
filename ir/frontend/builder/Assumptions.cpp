// Decides relations between dimensions where their forms allow, and records the rest.

#include "ir/frontend/builder/Assumptions.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/SaveAndRestore.h"

namespace tw {

Expr saturate(const Expr &value) {
  std::optional<int64_t> constant = value.asConstant();
  return constant ? Expr(std::clamp(*constant, -beyondAnySize, beyondAnySize)) : value;
}

/// The terms of `value` that are added, as against subtracted.
static Expr positivePart(const Expr &value) {
  Expr result = std::max<int64_t>(value.constantTerm(), 0);
  for (const Expr::Term &term : value.terms())
    if (term.coefficient > 0)
      result += Expr(term);
  return result;
}

void Assumptions::assume(Relation relation, const Expr &lhs, const Expr &rhs) {
  // One spelling for each relation: no side subtracts, and an equation ends in its constant.
  Shape sides{positivePart(lhs - rhs), positivePart(rhs - lhs)};
  if (relation == Relation::Eq)
    llvm::sort(sides, [](const Expr &first, const Expr &second) {
      bool firstIsConstant = first.asConstant().has_value();
      bool secondIsConstant = second.asConstant().has_value();
      return firstIsConstant != secondIsConstant ? secondIsConstant : Expr::Less()(first, second);
    });
  guards.try_emplace({relation, ExprsAttr::get(location.getContext(), sides)},
                     Origin{location, !isGuess && data.areIn(lhs - rhs), reason});
}

void Assumptions::truncate(size_t count) {
  while (guards.size() > count)
    guards.pop_back();
}

static bool isPolynomial(const Expr &value) {
  bool hasOnlyLeaves = true;
  value.walk([&](const Expr::Atom &atom) { hasOnlyLeaves &= atom.isLeaf(); });
  return hasOnlyLeaves;
}

bool Assumptions::equal(const Expr &lhs, const Expr &rhs) {
  llvm::scope_exit forget([&] { reason = ""; });
  if (lhs == rhs)
    return true;
  if (areNamesApart && isPolynomial(lhs - rhs) && !data.areIn(lhs - rhs))
    return false;
  if ((lhs - rhs).asConstant() || provablyAtMost(lhs + 1, rhs) || provablyAtMost(rhs + 1, lhs))
    return false;
  assume(Relation::Eq, lhs, rhs);
  return true;
}

bool Assumptions::sameShape(ArrayRef<Expr> lhs, ArrayRef<Expr> rhs) {
  return llvm::all_of_zip(lhs, rhs,
                          [&](const Expr &one, const Expr &other) { return equal(one, other); });
}

bool Assumptions::atMost(const Expr &lhs, const Expr &rhs) {
  llvm::scope_exit forget([&] { reason = ""; });
  if (lhs.asConstant() && rhs.asConstant())
    return lhs.constantTerm() <= rhs.constantTerm();
  if (provablyAtMost(saturate(lhs), saturate(rhs)))
    return true;
  if (provablyAtMost(saturate(rhs) + 1, saturate(lhs)))
    return false;
  assume(Relation::Le, saturate(lhs), saturate(rhs));
  return true;
}

bool Assumptions::guessEqual(const Expr &lhs, const Expr &rhs) {
  llvm::SaveAndRestore guessing(isGuess, true);
  return (guessesData || !data.areIn(lhs - rhs)) && equal(lhs, rhs);
}

bool Assumptions::guessAtMost(const Expr &lhs, const Expr &rhs) {
  llvm::SaveAndRestore guessing(isGuess, true);
  return (guessesData || !data.areIn(lhs - rhs)) && atMost(lhs, rhs);
}

std::optional<Expr> Assumptions::unify(const Expr &lhs, const Expr &rhs) {
  if (!equal(lhs, rhs))
    return std::nullopt;
  if (lhs.asConstant() || rhs.asConstant())
    return lhs.asConstant() ? lhs : rhs;
  if (data.areIn(lhs) != data.areIn(rhs))
    return data.areIn(lhs) ? rhs : lhs;
  // The choice ignores the operands' order, so that the whole graph settles on one form.
  return Expr::Less()(lhs, rhs) ? lhs : rhs;
}

Expr Assumptions::fromEnd(const Expr &index, const Expr &size, bool mayChangeSign) {
  Expr position = saturate(index);
  if (mayChangeSign || data.areIn(position))
    return position + size * min(max(-position, 0), 1);
  bool isNegative = provablyAtMost(position, 0) ? atMost(position, -1) : !atMost(0, position);
  return isNegative ? position + size : position;
}

/// `value` where each named dimension is at least 1.
static Expr withNoEmptyAxis(const Expr &value) {
  return value.rewrite([](const Expr::Atom &atom) -> std::optional<Expr> {
    if (atom.kind != Expr::Atom::Symbol)
      return std::nullopt;
    return Expr::symbol(atom.name) + 1;
  });
}

/// Assumes `lhs <= rhs` if ordinary use will bear it out.
bool Assumptions::assumeOrdinary(const Expr &lhs, const Expr &rhs, Limit expectation) {
  if (expectation == Limit::Unknown || data.areIn(lhs) || data.areIn(rhs))
    return false;
  if (provablyAtMost(withNoEmptyAxis(rhs), withNoEmptyAxis(lhs)) &&
      !provablyAtMost(withNoEmptyAxis(lhs), withNoEmptyAxis(rhs)))
    return false;
  return (expectation == Limit::Respected ||
          provablyAtMost(withNoEmptyAxis(lhs), withNoEmptyAxis(rhs))) &&
         atMost(lhs, rhs);
}

Expr Assumptions::limitAbove(const Expr &value, const Expr &limit, Limit expectation) {
  if (value.constantTerm() >= beyondAnySize)
    return limit;
  return assumeOrdinary(value, limit, expectation) ? value : min(value, limit);
}

Expr Assumptions::limitBelow(const Expr &value, const Expr &limit, Limit expectation) {
  if (!value.asConstant() && value.constantTerm() <= -beyondAnySize / 2)
    return limit;
  return assumeOrdinary(limit, value, expectation) ? value : max(value, limit);
}

void Assumptions::createGuards(OpBuilder &builder, size_t first) const {
  for (const auto &[guard, origin] : llvm::drop_begin(guards, first)) {
    ArrayRef<Expr> sides = guard.second.getValues();
    auto op =
        GuardOp::create(builder, origin.node, sides[0], guard.first, sides[1], origin.isFinal);
    if (!origin.reason.empty())
      op->setDiscardableAttr("tw.reason", builder.getStringAttr(origin.reason));
  }
}

} // namespace tw
