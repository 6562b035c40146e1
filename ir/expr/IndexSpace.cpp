#include "ir/expr/IndexSpace.h"

#include "llvm/ADT/STLExtras.h"

namespace tw {

using Atom = Expr::Atom;

Expr IndexSpace::add(const Expr &extent) {
  if (extent == 1)
    return 0;
  extents.push_back(extent);
  return Expr::index(extents.size() - 1);
}

Shape IndexSpace::addAll(llvm::ArrayRef<Expr> shape) {
  Shape position;
  for (const Expr &extent : shape)
    position.push_back(add(extent));
  return position;
}

Expr IndexSpace::volume(IndexSet indices) const {
  Expr result = 1;
  for (unsigned index : indices.list())
    result *= extents[index];
  return result;
}

std::optional<IndexSpace::Bounds> IndexSpace::boundsOf(const Expr::AtomRef &atom) const {
  Expr whole(atom);
  if (whole.indices().empty())
    return Bounds{whole, whole};
  if (atom->kind == Atom::Index)
    return Bounds{0, extents[atom->index] - 1};
  if (!atom->isDivision() || !atom->rhs.indices().empty())
    return std::nullopt;
  if (atom->kind == Atom::Mod)
    return Bounds{0, atom->rhs - 1};
  std::optional<Bounds> dividend = boundsOf(atom->lhs);
  if (!dividend || !dividend->low.isNonNegative())
    return std::nullopt;
  std::optional<Expr> count = exactDiv(dividend->high + 1, atom->rhs);
  return Bounds{0, count ? *count - 1 : floorDiv(dividend->high, atom->rhs)};
}

std::optional<IndexSpace::Bounds> IndexSpace::boundsOf(const Expr &expr) const {
  Bounds total{expr.constantTerm(), expr.constantTerm()};
  for (const Expr::Term &term : expr.terms()) {
    Bounds bounds{term.coefficient, term.coefficient};
    bool varies = !Expr(term).indices().empty();
    for (const Expr::AtomRef &atom : term.factors) {
      std::optional<Bounds> factor = boundsOf(atom);
      if (!factor || (varies && !factor->low.isNonNegative()))
        return std::nullopt;
      bounds = {bounds.low * factor->low, bounds.high * factor->high};
    }
    if (term.coefficient < 0)
      std::swap(bounds.low, bounds.high);
    total = {total.low + bounds.low, total.high + bounds.high};
  }
  return total;
}

std::optional<IndexSpace::Bounds> IndexSpace::rangeOf(const Expr &expr) const {
  Expr origin = expr.withIndices(Shape(extents.size(), 0));
  Bounds range{origin, origin};
  for (unsigned index : expr.indices().list()) {
    std::optional<Expr> stride = expr.strideOf(index);
    if (!stride || !stride->indices().empty())
      return std::nullopt;
    range.low += min(*stride, 0) * (extents[index] - 1);
    range.high += max(*stride, 0) * (extents[index] - 1);
  }
  return range;
}

bool IndexSpace::isBelow(const Expr &expr, const Expr &limit) const {
  std::optional<Bounds> bounds = boundsOf(expr);
  return bounds && bounds->low.isNonNegative() && provablyAtMost(bounds->high + 1, limit);
}

Expr IndexSpace::simplifyDivision(Atom::Kind kind, const Expr &lhs, const Expr &rhs) const {
  bool isMod = kind == Atom::Mod;
  auto [quotient, remainder] = divideTerms(lhs, rhs);
  if (isBelow(remainder, rhs))
    return isMod ? remainder : quotient;

  // With 0 <= low < step, (high * step + low) floordiv (count * step) is high floordiv count.
  for (unsigned index : remainder.indices().list()) {
    std::optional<Expr> step = remainder.strideOf(index);
    if (!step || *step == 1 || !step->isNonNegative())
      continue;
    std::optional<Expr> count = exactDiv(rhs, *step);
    auto [high, low] = divideTerms(remainder, *step);
    if (!count || !isBelow(low, *step))
      continue;
    Expr inner = simplifyDivision(kind, high, *count);
    return isMod ? inner * *step + low : quotient + inner;
  }
  return combine(kind, lhs, rhs);
}

Expr IndexSpace::recombine(const Expr &expr) const {
  for (const Expr::Term &term : expr.terms())
    for (auto [position, atom] : llvm::enumerate(term.factors)) {
      if (atom->kind != Atom::Mod)
        continue;
      Expr::Term cofactor = term;
      cofactor.factors.erase(cofactor.factors.begin() + position);
      Expr spelledOut =
          atom->lhs - atom->rhs * simplifyDivision(Atom::FloorDiv, atom->lhs, atom->rhs);
      Expr candidate = expr - Expr(term) + Expr(cofactor) * spelledOut;
      if (candidate.terms().size() < expr.terms().size() + atom->lhs.terms().size() - 1 &&
          countIndexDivisions(candidate) < countIndexDivisions(expr))
        return recombine(candidate);
    }
  return expr;
}

Expr IndexSpace::simplify(const Expr &expr) const {
  if (countIndexDivisions(expr) == 0)
    return expr;
  return recombine(expr.rewrite([&](const Atom &atom) -> std::optional<Expr> {
    if (!atom.isDivision() || atom.lhs.indices().empty())
      return std::nullopt;
    return simplifyDivision(atom.kind, recombine(atom.lhs), atom.rhs);
  }));
}

unsigned countIndexDivisions(const Expr &expr) {
  unsigned count = 0;
  expr.walk([&](const Atom &atom) {
    if (atom.isDivision() && !atom.lhs.indices().empty())
      ++count;
  });
  return count;
}

} // namespace tw
