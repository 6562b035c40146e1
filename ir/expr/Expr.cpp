// The algebra of expressions, which keeps each in its canonical form.

#include "ir/expr/Expr.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <algorithm>
#include <numeric>

namespace tw {

using Atom = Expr::Atom;
using AtomRef = Expr::AtomRef;
using Term = Expr::Term;

llvm::SmallVector<unsigned> IndexSet::list() const {
  llvm::SmallVector<unsigned> result;
  for (uint64_t rest = bits; rest != 0; rest &= rest - 1)
    result.push_back(std::countr_zero(rest));
  return result;
}

namespace {

int64_t wrappingAdd(int64_t lhs, int64_t rhs) {
  return static_cast<int64_t>(static_cast<uint64_t>(lhs) + static_cast<uint64_t>(rhs));
}

int64_t wrappingMul(int64_t lhs, int64_t rhs) {
  return static_cast<int64_t>(static_cast<uint64_t>(lhs) * static_cast<uint64_t>(rhs));
}

std::strong_ordering compareAtoms(const AtomRef &lhs, const AtomRef &rhs) {
  if (lhs == rhs)
    return std::strong_ordering::equal;
  if (auto order =
          std::tie(lhs->kind, lhs->index, lhs->name) <=> std::tie(rhs->kind, rhs->index, rhs->name);
      order != 0)
    return order;
  if (auto order = Expr::compare(lhs->lhs, rhs->lhs); order != 0)
    return order;
  return Expr::compare(lhs->rhs, rhs->rhs);
}

bool atomBefore(const AtomRef &lhs, const AtomRef &rhs) { return compareAtoms(lhs, rhs) < 0; }

/// Compares from the last factor, which is the index if there is one, so that the terms of an
/// offset stand in the order of their loops.
std::strong_ordering compareFactors(const Term &lhs, const Term &rhs) {
  return std::lexicographical_compare_three_way(lhs.factors.rbegin(), lhs.factors.rend(),
                                                rhs.factors.rbegin(), rhs.factors.rend(),
                                                compareAtoms);
}

/// The terms, with the constant as one more.
std::vector<Term> allTerms(const Expr &expr) {
  std::vector<Term> result = expr.terms().vec();
  if (expr.constantTerm() != 0)
    result.push_back({expr.constantTerm(), {}});
  return result;
}

size_t termCount(const Expr &expr) {
  return expr.terms().size() + (expr.constantTerm() != 0 ? 1 : 0);
}

std::optional<Term> divideTerm(const Term &lhs, const Term &rhs) {
  if (rhs.coefficient != -1 && lhs.coefficient % rhs.coefficient != 0)
    return std::nullopt;
  if (!std::ranges::includes(lhs.factors, rhs.factors, atomBefore))
    return std::nullopt;
  Term result{rhs.coefficient == -1 ? wrappingMul(lhs.coefficient, -1)
                                    : lhs.coefficient / rhs.coefficient,
              {}};
  std::set_difference(lhs.factors.begin(), lhs.factors.end(), rhs.factors.begin(),
                      rhs.factors.end(), std::back_inserter(result.factors), atomBefore);
  return result;
}

/// The largest positive integer that divides every coefficient of both.
int64_t commonFactor(const Expr &lhs, const Expr &rhs) {
  uint64_t result = 0;
  for (const Expr *expr : {&lhs, &rhs})
    for (const Term &term : allTerms(*expr))
      result = std::gcd(result, llvm::AbsoluteValue(term.coefficient));
  return std::max<int64_t>(static_cast<int64_t>(result), 1);
}

Expr makeAtom(Atom::Kind kind, const Expr &lhs, const Expr &rhs) {
  return Expr(std::make_shared<const Atom>(Atom{kind, "", 0, lhs, rhs}));
}

bool atomIsNonNegative(const AtomRef &atom) {
  switch (atom->kind) {
  case Atom::Symbol:
  case Atom::Index:
    return true;
  case Atom::Mod:
    return provablyAtMost(1, atom->rhs) || (atom->lhs.isNonNegative() && atom->rhs.isNonNegative());
  case Atom::Max:
    return atom->lhs.isNonNegative() || atom->rhs.isNonNegative();
  case Atom::FloorDiv:
  case Atom::Min:
    break;
  }
  return atom->lhs.isNonNegative() && atom->rhs.isNonNegative();
}

} // namespace

Expr::Expr(int64_t constant, std::vector<Term> terms) : offset(constant) {
  llvm::sort(terms, [](const Term &lhs, const Term &rhs) { return compareFactors(lhs, rhs) < 0; });
  std::vector<Term> merged;
  for (Term &term : terms) {
    if (term.factors.empty())
      offset = wrappingAdd(offset, term.coefficient);
    else if (!merged.empty() && compareFactors(merged.back(), term) == 0)
      merged.back().coefficient = wrappingAdd(merged.back().coefficient, term.coefficient);
    else
      merged.push_back(std::move(term));
  }
  std::erase_if(merged, [](const Term &term) { return term.coefficient == 0; });
  if (!merged.empty())
    sum = std::make_shared<const std::vector<Term>>(std::move(merged));
}

Expr::Expr(const Term &term) : Expr(0, {term}) {}

Expr Expr::symbol(llvm::StringRef name) {
  return Expr(std::make_shared<const Atom>(Atom{Atom::Symbol, name.str()}));
}

Expr Expr::index(unsigned number) {
  return Expr(std::make_shared<const Atom>(Atom{Atom::Index, "", number}));
}

std::optional<int64_t> Expr::asConstant() const {
  return sum ? std::nullopt : std::optional(offset);
}

const Atom *Expr::asAtom() const {
  if (offset != 0 || terms().size() != 1)
    return nullptr;
  const Term &term = terms().front();
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors.front().get() : nullptr;
}

std::optional<llvm::StringRef> Expr::asSymbol() const {
  const Atom *atom = asAtom();
  return atom && atom->kind == Atom::Symbol ? std::optional<llvm::StringRef>(atom->name)
                                            : std::nullopt;
}

std::optional<unsigned> Expr::asIndex() const {
  const Atom *atom = asAtom();
  return atom && atom->kind == Atom::Index ? std::optional(atom->index) : std::nullopt;
}

IndexSet Expr::indices() const {
  IndexSet result;
  walk([&](const Atom &atom) {
    if (atom.kind == Atom::Index)
      result |= IndexSet::of(atom.index);
  });
  return result;
}

std::optional<Expr> Expr::strideOf(unsigned number) const {
  Expr stride = withIndex(number, index(number) + 1) - *this;
  return stride.indices().contains(number) ? std::nullopt : std::optional(stride);
}

bool Expr::isNonNegative() const {
  // A min or max that stands alone in its term is one of its operands, so try both.
  for (const Term &term : terms()) {
    const Atom &atom = *term.factors.front();
    if (term.factors.size() != 1 || (atom.kind != Atom::Min && atom.kind != Atom::Max))
      continue;
    constexpr size_t maxTermsToSplit = 6; // The cases double with each one.
    if (terms().size() > maxTermsToSplit)
      break;
    Expr rest = *this - Expr(term);
    bool first = (rest + atom.lhs * term.coefficient).isNonNegative();
    bool eitherWillDo = (atom.kind == Atom::Max) == (term.coefficient > 0);
    return first == eitherWillDo ? first : (rest + atom.rhs * term.coefficient).isNonNegative();
  }
  return offset >= 0 && llvm::all_of(terms(), [](const Term &term) {
           return term.coefficient > 0 && llvm::all_of(term.factors, atomIsNonNegative);
         });
}

void Expr::walk(llvm::function_ref<void(const Atom &)> visit) const {
  for (const Term &term : terms())
    for (const AtomRef &atom : term.factors) {
      atom->lhs.walk(visit);
      atom->rhs.walk(visit);
      visit(*atom);
    }
}

Expr Expr::rewrite(llvm::function_ref<std::optional<Expr>(const Atom &)> replace) const {
  auto rewriteAtom = [&](const AtomRef &atom) {
    if (atom->isLeaf())
      return replace(*atom).value_or(Expr(atom));
    Atom rebuilt{atom->kind, "", 0, atom->lhs.rewrite(replace), atom->rhs.rewrite(replace)};
    if (std::optional<Expr> replacement = replace(rebuilt))
      return *replacement;
    return combine(rebuilt.kind, rebuilt.lhs, rebuilt.rhs);
  };
  Expr result = offset;
  for (const Term &term : terms()) {
    Expr value = term.coefficient;
    for (const AtomRef &atom : term.factors)
      value *= rewriteAtom(atom);
    result += value;
  }
  return result;
}

Expr Expr::withIndices(llvm::ArrayRef<Expr> values) const {
  return rewrite([&](const Atom &atom) {
    return atom.kind == Atom::Index ? std::optional(values[atom.index]) : std::nullopt;
  });
}

Expr Expr::withIndex(unsigned index, const Expr &value) const {
  return rewrite([&](const Atom &atom) {
    return atom.kind == Atom::Index && atom.index == index ? std::optional(value) : std::nullopt;
  });
}

Expr Expr::withDims(const DimValues &values) const {
  return rewrite([&](const Atom &atom) -> std::optional<Expr> {
    auto found = atom.kind == Atom::Symbol ? values.find(atom.name) : values.end();
    return found == values.end() ? std::nullopt : std::optional<Expr>(found->second);
  });
}

Expr operator+(const Expr &lhs, const Expr &rhs) {
  int64_t constant = wrappingAdd(lhs.offset, rhs.offset);
  if (!lhs.sum || !rhs.sum) {
    Expr result = lhs.sum ? lhs : rhs;
    result.offset = constant;
    return result;
  }
  std::vector<Term> terms = *lhs.sum;
  llvm::append_range(terms, *rhs.sum);
  return {constant, std::move(terms)};
}

Expr operator*(const Expr &lhs, const Expr &rhs) {
  if (!lhs.sum && !rhs.sum)
    return wrappingMul(lhs.offset, rhs.offset);
  if (lhs == 1 || rhs == 1)
    return lhs == 1 ? rhs : lhs;
  std::vector<Term> terms;
  std::vector<Term> rightTerms = allTerms(rhs);
  for (const Term &left : allTerms(lhs))
    for (const Term &right : rightTerms) {
      Term &term = terms.emplace_back(Term{wrappingMul(left.coefficient, right.coefficient), {}});
      std::merge(left.factors.begin(), left.factors.end(), right.factors.begin(),
                 right.factors.end(), std::back_inserter(term.factors), atomBefore);
    }
  return {0, std::move(terms)};
}

std::strong_ordering Expr::compare(const Expr &lhs, const Expr &rhs) {
  if (lhs.offset != rhs.offset || lhs.sum == rhs.sum)
    return lhs.offset <=> rhs.offset;
  return std::lexicographical_compare_three_way(
      lhs.terms().begin(), lhs.terms().end(), rhs.terms().begin(), rhs.terms().end(),
      [](const Term &left, const Term &right) {
        auto order = compareFactors(left, right);
        return order != 0 ? order : left.coefficient <=> right.coefficient;
      });
}

llvm::hash_code hash_value(const Expr &expr) {
  llvm::hash_code hash = llvm::hash_value(expr.constantTerm());
  for (const Term &term : expr.terms()) {
    hash = llvm::hash_combine(hash, term.coefficient);
    for (const AtomRef &atom : term.factors)
      hash = llvm::hash_combine(hash, atom->kind, atom->name, atom->index, atom->lhs, atom->rhs);
  }
  return hash;
}

std::pair<Expr, Expr> divideTerms(const Expr &lhs, const Expr &rhs) {
  Expr quotient = 0;
  Expr remainder = lhs;
  if (rhs == 0)
    return {quotient, remainder};
  Term leading = allTerms(rhs).front();
  for (bool progress = true; progress;) {
    progress = false;
    for (const Term &term : allTerms(remainder)) {
      std::optional<Term> factor = divideTerm(term, leading);
      if (!factor)
        continue;
      Expr rest = remainder - Expr(*factor) * rhs;
      if (termCount(rest) >= termCount(remainder))
        continue;
      quotient += Expr(*factor);
      remainder = rest;
      progress = true;
      break;
    }
  }
  if (std::optional<int64_t> divisor = rhs.asConstant(); divisor && *divisor != -1) {
    int64_t whole = llvm::divideFloorSigned(remainder.constantTerm(), *divisor);
    return {quotient + whole, remainder - whole * rhs};
  }
  return {quotient, remainder};
}

std::optional<Expr> exactDiv(const Expr &lhs, const Expr &rhs) {
  auto [quotient, remainder] = divideTerms(lhs, rhs);
  return remainder == 0 && rhs != 0 ? std::optional(quotient) : std::nullopt;
}

Expr floorDiv(const Expr &lhs, const Expr &rhs) {
  auto [quotient, remainder] = divideTerms(lhs, rhs);
  if (rhs == 0 || remainder == 0 || (remainder.asConstant() && rhs.asConstant()))
    return quotient;
  if (int64_t factor = commonFactor(remainder, rhs); factor > 1)
    return quotient +
           floorDiv(divideTerms(remainder, factor).first, divideTerms(rhs, factor).first);
  Expr variable = remainder - remainder.constantTerm();
  if (const Atom *inner = variable.asAtom();
      inner && inner->kind == Atom::FloorDiv &&
      provablyAtMost(variable == remainder ? 0 : 1, inner->rhs) && rhs.isNonNegative())
    return quotient +
           floorDiv(inner->lhs + remainder.constantTerm() * inner->rhs, inner->rhs * rhs);
  return quotient + makeAtom(Atom::FloorDiv, remainder, rhs);
}

Expr mod(const Expr &lhs, const Expr &rhs) {
  Expr remainder = divideTerms(lhs, rhs).second;
  if (rhs == 0 || remainder == 0 || (remainder.asConstant() && rhs.asConstant()))
    return remainder;
  if (int64_t factor = commonFactor(remainder, rhs); factor > 1)
    return factor * mod(divideTerms(remainder, factor).first, divideTerms(rhs, factor).first);
  if (const Atom *inner = remainder.asAtom();
      inner && inner->kind == Atom::Mod && exactDiv(inner->rhs, rhs))
    return mod(inner->lhs, rhs);
  return makeAtom(Atom::Mod, remainder, rhs);
}

Expr ceilDiv(const Expr &lhs, const Expr &rhs) { return floorDiv(lhs + rhs - 1, rhs); }
Expr roundUp(const Expr &value, const Expr &multiple) {
  return ceilDiv(value, multiple) * multiple;
}

static Expr extremum(Atom::Kind kind, const Expr &lhs, const Expr &rhs) {
  auto pick = [&](bool lhsIsSmaller) { return lhsIsSmaller == (kind == Atom::Min) ? lhs : rhs; };
  if (lhs.asConstant() && rhs.asConstant())
    return pick(lhs.constantTerm() < rhs.constantTerm());
  // A difference of huge constants would wrap and prove the opposite.
  int64_t difference = 0;
  if (!llvm::SubOverflow(lhs.constantTerm(), rhs.constantTerm(), difference) &&
      difference != INT64_MIN) {
    if (provablyAtMost(lhs, rhs))
      return pick(true);
    if (provablyAtMost(rhs, lhs))
      return pick(false);
  }
  return Expr::Less()(lhs, rhs) ? makeAtom(kind, lhs, rhs) : makeAtom(kind, rhs, lhs);
}

Expr min(const Expr &lhs, const Expr &rhs) { return extremum(Atom::Min, lhs, rhs); }
Expr max(const Expr &lhs, const Expr &rhs) { return extremum(Atom::Max, lhs, rhs); }

Expr combine(Atom::Kind kind, const Expr &lhs, const Expr &rhs) {
  if (kind == Atom::FloorDiv)
    return floorDiv(lhs, rhs);
  return kind == Atom::Mod ? mod(lhs, rhs) : extremum(kind, lhs, rhs);
}

} // namespace tw
