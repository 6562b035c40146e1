// Tensors with operators, so that a decomposition reads like its formula:
//
//   Formula centered = x - x.mean(axes);
//   return centered / sqrt((centered * centered).mean(axes) + epsilon);
//
// A step that fails gives a formula that holds the error, and every later step passes the first
// such error on. `TW_TRY`, or the conversion to `Expected`, takes out the value or the error.

#pragma once

#include "ir/frontend/builder/GraphBuilder.h"

#include <limits>

namespace tw {

class Formula;

constexpr double infinity = std::numeric_limits<double>::infinity();

/// What may stand beside a formula. A number or a dimension becomes a scalar of the element type
/// of the tensor that it is combined with, and must lie within that type's range.
struct Operand {
  // NOLINTBEGIN(google-explicit-constructor)
  Operand(const Formula &formula) : content(&formula) {}
  Operand(Value value) : content(value) {}
  Operand(const Expr &size) : content(size) {}
  Operand(std::integral auto number) : content(Expr(static_cast<int64_t>(number))) {}
  Operand(double number) : content(number) {}
  // NOLINTEND(google-explicit-constructor)

  std::variant<const Formula *, Value, Expr, double> content;
};

/// A formula may hold an error, so it has no type of its own. Take out its value to get the type.
class Formula {
public:
  /// The value must not be null.
  Formula(GraphBuilder &graph, Expected<Value> value);
  /// `error` must be a failure.
  Formula(Error error); // NOLINT(google-explicit-constructor)

  Expected<Value> get() const;
  template <std::constructible_from<Value> T>
  operator Expected<T>() const { // NOLINT(google-explicit-constructor)
    return T(TW_TRY(get()));
  }

  /// `step(graph, value, args...)`, such as a function of Layers.h or a method of the builder.
  template <typename Step, typename... Args>
  Formula then(const Step &step, const Args &...args) const {
    if (!value)
      return *this;
    return {*graph, std::invoke(step, *graph, value, args...)};
  }

  /// At least one of `operands` must be a formula.
  static Formula map(Fn fn, ArrayRef<Operand> operands);
  /// Between f32 and a 16-bit float this is an implicit cast, which need not round.
  Formula to(DType dtype) const;
  Formula bitcast(DType dtype) const { return then(&GraphBuilder::bitcast, dtype); }
  /// As f32, unless it is f64: the type for statistics, coordinates and weights.
  Formula real() const;

  /// The axes stay, with size 1.
  Formula reduce(Fn fn, ArrayRef<int64_t> axes) const;
  Formula sum(ArrayRef<int64_t> axes) const { return reduce(Fn::Add, axes); }
  Formula mean(ArrayRef<int64_t> axes) const;
  Formula times(const Formula &matrix) const;

  Formula reshape(ArrayRef<Expr> shape) const { return then(&GraphBuilder::reshape, shape); }
  Formula expand(ArrayRef<Expr> shape) const { return then(&GraphBuilder::expand, shape); }
  Formula transpose(ArrayRef<int64_t> order) const { return then(&GraphBuilder::transpose, order); }
  Formula swapAxes(int64_t first, int64_t second) const;
  /// `axes` are positions in the result.
  Formula insertAxes(ArrayRef<int64_t> axes) const;
  Formula dropAxes(ArrayRef<int64_t> axes) const;
  /// `count` elements from `start`, which the caller knows to lie within `axis`.
  Formula slice(int64_t axis, const Expr &start, const Expr &count, int64_t step = 1) const;
  /// The slice at `index`, without `axis`.
  Formula at(int64_t axis, const Expr &index) const { return slice(axis, index, 1).dropAxes(axis); }
  Formula reversed(int64_t axis) const;
  /// As `numpy.take`.
  Formula take(const Formula &indices, int64_t axis) const;
  /// The elements whose coordinates along `axes`, which ascend, are the i64 `indices`. These
  /// broadcast with each other and with the remaining axes, which keep their places.
  Formula pick(ArrayRef<int64_t> axes, ArrayRef<Formula> indices) const;
  /// Repeats each element `count` times along `axis`. The result is a view, not a copy.
  Formula repeat(int64_t axis, const Expr &count) const;
  /// There must be at least one part.
  static Formula concat(ArrayRef<Formula> parts, int64_t axis);

  using In = const Operand &;
  friend Formula operator+(In lhs, In rhs) { return map(Fn::Add, {lhs, rhs}); }
  friend Formula operator-(In lhs, In rhs) { return map(Fn::Sub, {lhs, rhs}); }
  friend Formula operator*(In lhs, In rhs) { return map(Fn::Mul, {lhs, rhs}); }
  friend Formula operator/(In lhs, In rhs) { return map(Fn::Div, {lhs, rhs}); }
  /// The result has the divisor's sign.
  friend Formula operator%(In lhs, In rhs) { return map(Fn::Mod, {lhs, rhs}); }
  friend Formula operator-(In x) { return map(Fn::Neg, x); }

  friend Formula operator==(In lhs, In rhs) { return map(Fn::Eq, {lhs, rhs}); }
  friend Formula operator!=(In lhs, In rhs) { return map(Fn::Ne, {lhs, rhs}); }
  friend Formula operator<(In lhs, In rhs) { return map(Fn::Lt, {lhs, rhs}); }
  friend Formula operator<=(In lhs, In rhs) { return map(Fn::Le, {lhs, rhs}); }
  friend Formula operator>(In lhs, In rhs) { return map(Fn::Lt, {rhs, lhs}); }
  friend Formula operator>=(In lhs, In rhs) { return map(Fn::Le, {rhs, lhs}); }
  friend Formula operator&(In lhs, In rhs) { return map(Fn::And, {lhs, rhs}); }
  friend Formula operator|(In lhs, In rhs) { return map(Fn::Or, {lhs, rhs}); }
  friend Formula operator^(In lhs, In rhs) { return map(Fn::Xor, {lhs, rhs}); }
  friend Formula operator~(In x) { return map(Fn::Not, x); }
  friend Formula operator<<(In x, In count) { return map(Fn::Shl, {x, count}); }
  friend Formula operator>>(In x, In count) { return map(Fn::Shr, {x, count}); }
  /// One of the choices must be a tensor.
  friend Formula select(In condition, In yes, In no) {
    return map(Fn::Select, {condition, yes, no});
  }

  friend Formula min(In lhs, In rhs) { return map(Fn::Min, {lhs, rhs}); }
  friend Formula max(In lhs, In rhs) { return map(Fn::Max, {lhs, rhs}); }
  friend Formula clamp(const Formula &x, In low, In high) { return min(max(x, low), high); }
  friend Formula pow(In base, In exponent) { return map(Fn::Pow, {base, exponent}); }
  friend Formula abs(In x) { return map(Fn::Abs, x); }
  friend Formula square(In x) { return map(Fn::Mul, {x, x}); }
  friend Formula sqrt(In x) { return map(Fn::Sqrt, x); }
  friend Formula exp(In x) { return map(Fn::Exp, x); }
  friend Formula log(In x) { return map(Fn::Log, x); }
  friend Formula tanh(In x) { return map(Fn::Tanh, x); }
  friend Formula erf(In x) { return map(Fn::Erf, x); }
  friend Formula sigmoid(In x) { return map(Fn::Sigmoid, x); }
  friend Formula sin(In x) { return map(Fn::Sin, x); }
  friend Formula cos(In x) { return map(Fn::Cos, x); }
  friend Formula floor(In x) { return map(Fn::Floor, x); }
  friend Formula ceil(In x) { return map(Fn::Ceil, x); }
  /// Ties go to even.
  friend Formula round(In x) { return map(Fn::Round, x); }

private:
  GraphBuilder *graph = nullptr;
  /// Null if a step has failed.
  Value value;
  /// Makes the error anew for each caller, since formulas are copied and errors cannot be.
  std::function<Error()> failure;
};

/// The element type of `Formula::real`.
inline DType realTypeFor(DType dtype) { return dtype == DType::F64 ? DType::F64 : DType::F32; }

/// The values of `formulas`, or the first error among them.
Expected<SmallVector<Value>> valuesOf(ArrayRef<Formula> formulas);

/// A tensor whose elements are all `value`, which must lie within the range of `dtype`.
inline Formula filled(GraphBuilder &graph, DType dtype, double value, ArrayRef<Expr> shape = {}) {
  return {graph, graph.expand(graph.scalar(dtype, value), shape)};
}
/// 0 to `count - 1` along an axis that `trailingAxes` axes of size 1 follow.
Formula positions(GraphBuilder &graph, const Expr &count, int64_t trailingAxes = 0,
                  DType dtype = DType::I64);
/// The row-major offset of each element of a tensor of `shape`, as i64.
Formula elementOffsets(GraphBuilder &graph, ArrayRef<Expr> shape);

namespace detail {
inline Error errorOf(const Formula &formula) { return formula.get().takeError(); }
inline Value valueOf(const Formula &formula) { return llvm::cantFail(formula.get()); }
} // namespace detail

} // namespace tw
