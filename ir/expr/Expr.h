// Integer expressions over named dimensions and loop indices. One class describes shapes
// (`12 * batch`), guards (`seq <= 512`) and the index maps of kernels (`384 * d0 + d1`).

#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringMap.h"

#include <bit>
#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace tw {

/// A set of loop indices.
class IndexSet {
public:
  static constexpr unsigned capacity = 64;

  IndexSet() = default;
  static IndexSet of(unsigned index) { return IndexSet(uint64_t{1} << index); }
  template <typename Range>
  static IndexSet ofAll(const Range &indices) {
    IndexSet result;
    for (auto index : indices)
      result |= of(index);
    return result;
  }

  bool empty() const { return bits == 0; }
  unsigned size() const { return std::popcount(bits); }
  bool contains(unsigned index) const { return (bits >> index & 1) != 0; }
  bool includes(IndexSet other) const { return (other - *this).empty(); }
  /// The members in ascending order.
  llvm::SmallVector<unsigned> list() const;

  IndexSet operator|(IndexSet other) const { return IndexSet(bits | other.bits); }
  IndexSet operator&(IndexSet other) const { return IndexSet(bits & other.bits); }
  IndexSet operator-(IndexSet other) const { return IndexSet(bits & ~other.bits); }
  IndexSet &operator|=(IndexSet other) { return *this = *this | other; }
  bool operator==(const IndexSet &) const = default;

private:
  explicit IndexSet(uint64_t bits) : bits(bits) {}
  uint64_t bits = 0;
};

/// The sizes of a graph's named dimensions in one call.
using DimValues = llvm::StringMap<int64_t>;

/// An immutable polynomial in canonical form, so that `==` is true for any two spellings of one
/// sum of products. Symbols and indices are never negative. Arithmetic wraps at 64 bits.
class Expr {
public:
  struct Atom;
  using AtomRef = std::shared_ptr<const Atom>;
  /// `coefficient` times the product of `factors`, which are sorted.
  struct Term {
    int64_t coefficient;
    llvm::SmallVector<AtomRef, 2> factors;
  };

  Expr(int64_t value = 0) : offset(value) {} // NOLINT(google-explicit-constructor)
  explicit Expr(const Term &term);
  explicit Expr(const AtomRef &atom) : Expr(Term{1, {atom}}) {}
  /// A named dimension. The name is an opaque label and may hold any text.
  static Expr symbol(llvm::StringRef name);
  /// The loop index `d<number>`.
  static Expr index(unsigned number);

  /// The expression is `constantTerm()` plus the sum of `terms()`.
  int64_t constantTerm() const { return offset; }
  llvm::ArrayRef<Term> terms() const { return sum ? llvm::ArrayRef(*sum) : llvm::ArrayRef<Term>(); }

  std::optional<int64_t> asConstant() const;
  /// The atom, if the expression is nothing else.
  const Atom *asAtom() const;
  std::optional<llvm::StringRef> asSymbol() const;
  std::optional<unsigned> asIndex() const;

  IndexSet indices() const;
  /// By how much the value grows with each step of `index`, if that is the same at every step.
  std::optional<Expr> strideOf(unsigned index) const;
  /// True if the form alone shows it; false means "unknown".
  bool isNonNegative() const;

  /// Visits every atom, inner ones first.
  void walk(llvm::function_ref<void(const Atom &)> visit) const;
  /// Rebuilds the expression from the inside out. `replace` sees each atom with its operands
  /// already rebuilt, and returns nothing to keep it.
  Expr rewrite(llvm::function_ref<std::optional<Expr>(const Atom &)> replace) const;
  /// Replaces every `d<n>` by `values[n]` at once.
  Expr withIndices(llvm::ArrayRef<Expr> values) const;
  Expr withIndex(unsigned index, const Expr &value) const;
  /// Replaces the symbols that `values` names.
  Expr withDims(const DimValues &values) const;

  /// The text that IR files use.
  std::string str() const;

  friend Expr operator+(const Expr &lhs, const Expr &rhs);
  friend Expr operator*(const Expr &lhs, const Expr &rhs);
  friend Expr operator-(const Expr &value) { return value * -1; }
  friend Expr operator-(const Expr &lhs, const Expr &rhs) { return lhs + -rhs; }
  Expr &operator+=(const Expr &rhs) { return *this = *this + rhs; }
  Expr &operator*=(const Expr &rhs) { return *this = *this * rhs; }

  /// Sameness of form. Expressions that differ here may still have equal values.
  friend bool operator==(const Expr &lhs, const Expr &rhs) { return compare(lhs, rhs) == 0; }
  /// A total order of forms, which says nothing about values.
  static std::strong_ordering compare(const Expr &lhs, const Expr &rhs);
  struct Less {
    bool operator()(const Expr &lhs, const Expr &rhs) const { return compare(lhs, rhs) < 0; }
  };

private:
  Expr(int64_t constant, std::vector<Term> terms);

  int64_t offset;
  std::shared_ptr<const std::vector<Term>> sum;
};

/// What a polynomial cannot take apart.
struct Expr::Atom {
  enum Kind : uint8_t { Symbol, Index, FloorDiv, Mod, Min, Max };

  bool isLeaf() const { return kind == Symbol || kind == Index; }
  bool isDivision() const { return kind == FloorDiv || kind == Mod; }

  Kind kind;
  std::string name;
  unsigned index = 0;
  Expr lhs, rhs;
};

/// Rounds towards minus infinity. `x floordiv 0` is 0 and `x mod 0` is `x`.
Expr floorDiv(const Expr &lhs, const Expr &rhs);
Expr mod(const Expr &lhs, const Expr &rhs);
/// For a positive `rhs`.
Expr ceilDiv(const Expr &lhs, const Expr &rhs);
Expr roundUp(const Expr &value, const Expr &multiple);
Expr min(const Expr &lhs, const Expr &rhs);
Expr max(const Expr &lhs, const Expr &rhs);
/// One of the four functions above, chosen by `kind`.
Expr combine(Expr::Atom::Kind kind, const Expr &lhs, const Expr &rhs);
/// `lhs / rhs`, if the polynomials divide without remainder.
std::optional<Expr> exactDiv(const Expr &lhs, const Expr &rhs);
/// Splits `lhs` into `quotient * rhs + remainder`, taking out what terms it can.
std::pair<Expr, Expr> divideTerms(const Expr &lhs, const Expr &rhs);
/// True if `lhs <= rhs` follows from their forms; false means "unknown".
inline bool provablyAtMost(const Expr &lhs, const Expr &rhs) { return (rhs - lhs).isNonNegative(); }

llvm::hash_code hash_value(const Expr &expr); // NOLINT(readability-identifier-naming)

/// The dimensions of a tensor, or one position in it.
using Shape = llvm::SmallVector<Expr, 4>;

Expr product(llvm::ArrayRef<Expr> values);
/// The strides of a dense row-major tensor, in elements.
Shape stridesOf(llvm::ArrayRef<Expr> shape);
/// The offset of `position` in a dense row-major tensor.
Expr linearize(llvm::ArrayRef<Expr> position, llvm::ArrayRef<Expr> shape);
/// The inverse of `linearize`.
Shape delinearize(const Expr &offset, llvm::ArrayRef<Expr> shape);
/// "[batch, seq, 384]"
std::string toString(llvm::ArrayRef<Expr> shape);

} // namespace tw
