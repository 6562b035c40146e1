// Short ways to write ops, for the passes that rewrite quantised graphs.

#pragma once

#include "ir/dialect/Dialect.h"

namespace tw {

/// Writes ops in front of one op, with that op's location.
class Rewriter {
public:
  explicit Rewriter(Operation *op) : builder(op), location(op->getLoc()) {}

  template <typename Op, typename... Args>
  Value create(DType dtype, ArrayRef<Expr> shape, Args &&...args) {
    return Op::create(builder, location, TensorType::get(builder.getContext(), dtype, Shape(shape)),
                      std::forward<Args>(args)...);
  }

  /// The result has the last operand's type, and the shape that all operands broadcast to.
  Value map(Fn fn, ArrayRef<Value> operands);
  Value convert(Value value, DType dtype);
  Value splat(double value, DType dtype, ArrayRef<Expr> shape = {});
  /// A constant with the elements of `value`, if that is a constant formula, and otherwise `value`.
  Value folded(Value value);
  Value reshape(Value value, ArrayRef<Expr> shape);
  /// Adds leading axes of size 1.
  Value withRank(Value value, size_t rank);
  Value transpose(Value value, ArrayRef<int64_t> permutation);
  Value sum(Value value, int64_t axis);
  /// A copy of `op` with other operands, whose result has their type.
  Value cloneWith(Operation *op, ArrayRef<Value> operands) {
    return cloneWith(op, operands, dtypeOf(operands.front()), shapeOf(op->getResult(0)));
  }
  Value cloneWith(Operation *op, ArrayRef<Value> operands, DType dtype, ArrayRef<Expr> shape);
  /// `parameter` broadcasts to the input of `op`, which is a reshape, transpose, slice, broadcast
  /// or pad. This is the same for the result of `op`, or null if that takes more than views.
  Value follow(Operation *op, Value parameter);
  /// The bytes of type `dtype` that lie as far above its lowest value as `bytes` do above theirs.
  Value rebias(Value bytes, DType dtype);

private:
  Value followReshape(Value parameter, ArrayRef<Expr> from, ArrayRef<Expr> to);

  OpBuilder builder;
  Location location;
};

/// True if a few ops compute `value` from constants.
bool isConstantFormula(Value value);
/// The elements of such a value, or else nothing.
std::optional<std::vector<double>> numbersOf(Value value);

} // namespace tw
