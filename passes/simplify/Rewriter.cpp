#include "passes/simplify/Rewriter.h"

#include "ir/dialect/FunctionBodies.h"
#include "ir/dialect/Symbols.h"
#include "passes/pipeline/Passes.h"

#include "llvm/ADT/TypeSwitch.h"

namespace tw {

Value Rewriter::map(Fn fn, ArrayRef<Value> operands) {
  Shape shape;
  for (Value operand : operands) {
    ArrayRef<Expr> given = shapeOf(operand);
    shape.insert(shape.begin(), given.size() - std::min(given.size(), shape.size()), 1);
    for (auto [size, other] : llvm::zip(llvm::reverse(shape), llvm::reverse(given)))
      if (other != 1)
        size = other;
  }
  return create<MapOp>(dtypeOf(operands.back()), shape, fn, operands);
}

Value Rewriter::convert(Value value, DType dtype) {
  return dtypeOf(value) == dtype ? value : create<MapOp>(dtype, shapeOf(value), Fn::Cast, value);
}

Value Rewriter::splat(double value, DType dtype, ArrayRef<Expr> shape) {
  return createSplat(builder, location, TensorType::get(builder.getContext(), dtype, Shape(shape)),
                     value);
}

Value Rewriter::folded(Value value) {
  std::optional<Tensor> tensor = isConstantFormula(value) ? computeConstant(value) : std::nullopt;
  return tensor ? createConstant(builder, location, *tensor) : value;
}

Value Rewriter::reshape(Value value, ArrayRef<Expr> shape) {
  return shapeOf(value) == shape ? value : create<ReshapeOp>(dtypeOf(value), shape, value);
}

Value Rewriter::withRank(Value value, size_t rank) {
  Shape shape(rank - shapeOf(value).size(), 1);
  llvm::append_range(shape, shapeOf(value));
  return reshape(value, shape);
}

Value Rewriter::transpose(Value value, ArrayRef<int64_t> permutation) {
  Shape shape =
      llvm::map_to_vector<4>(permutation, [&](int64_t axis) { return shapeOf(value)[axis]; });
  return create<TransposeOp>(dtypeOf(value), shape, value, permutation);
}

Value Rewriter::sum(Value value, int64_t axis) {
  Shape shape(shapeOf(value));
  shape[axis] = 1;
  return create<ReduceOp>(dtypeOf(value), shape, Fn::Add, value, axis);
}

Value Rewriter::cloneWith(Operation *op, ArrayRef<Value> operands, DType dtype,
                          ArrayRef<Expr> shape) {
  return cloneOnto(builder, op, TensorType::get(builder.getContext(), dtype, Shape(shape)),
                   operands);
}

Value Rewriter::follow(Operation *op, Value parameter) {
  ArrayRef<Expr> from = shapeOf(op->getOperand(0));
  ArrayRef<Expr> to = shapeOf(op->getResult(0));
  parameter = withRank(parameter, from.size());
  auto unlessTouched = [&](auto touches) {
    bool isTouched = llvm::any_of(llvm::seq(from.size()), [&](size_t axis) {
      return shapeOf(parameter)[axis] != 1 && (from[axis] != to[axis] || touches(axis));
    });
    return isTouched ? nullptr : parameter;
  };
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](TransposeOp op) { return transpose(parameter, op.getPermutation()); })
      .Case([&](ReshapeOp) { return followReshape(parameter, from, to); })
      .Case([&](SliceOp op) {
        return unlessTouched([&](size_t axis) { return op.getSteps()[axis] != 1; });
      })
      .Case([&](PadOp) { return unlessTouched([](size_t) { return false; }); })
      .Default(parameter);
}

/// The fewest leading axes of each shape that have equally many elements, or else all of them.
static std::pair<size_t, size_t> firstGroup(ArrayRef<Expr> from, ArrayRef<Expr> to) {
  for (size_t left = 1; left < from.size(); ++left)
    for (size_t right = 1; right < to.size(); ++right)
      if (Expr count = product(from.take_front(left));
          count != 0 && count == product(to.take_front(right)))
        return {left, right};
  return {from.size(), to.size()};
}

// A reshape turns groups of axes into other groups. A parameter that varies within a group is
// spread over all of it.
Value Rewriter::followReshape(Value parameter, ArrayRef<Expr> from, ArrayRef<Expr> to) {
  ArrayRef<Expr> own = shapeOf(parameter);
  Shape spread;
  Shape shape;
  while (!from.empty() || !to.empty()) {
    auto [left, right] = firstGroup(from, to);
    bool varies = product(own.take_front(left)) != 1;
    for (const Expr &size : from.take_front(left))
      spread.push_back(varies ? size : 1);
    for (const Expr &size : to.take_front(right))
      shape.push_back(varies ? size : 1);
    own = own.drop_front(left);
    from = from.drop_front(left);
    to = to.drop_front(right);
  }
  if (shapeOf(parameter) != ArrayRef(spread))
    parameter = create<BroadcastOp>(dtypeOf(parameter), spread, parameter);
  return reshape(parameter, shape);
}

Value Rewriter::rebias(Value bytes, DType dtype) {
  if (dtypeOf(bytes) == dtype)
    return bytes;
  double topBit = dtype == DType::U8 ? INT8_MIN : -INT8_MIN;
  return convert(map(Fn::Xor, {bytes, splat(topBit, dtypeOf(bytes))}), dtype);
}

static bool isConstantWithin(Value value, int &opsLeft) {
  Operation *op = value.getDefiningOp();
  if (--opsLeft < 0 || !op ||
      !isa<ConstantOp, WeightOp, MapOp, ViewOp, UnpackOp, PadOp, ConcatOp>(op) ||
      !typeOf(value).getStaticShape() || usesSymbol(op))
    return false;
  return llvm::all_of(op->getOperands(),
                      [&](Value operand) { return isConstantWithin(operand, opsLeft); });
}

bool isConstantFormula(Value value) {
  int opsLeft =
      64; // A weight that is quantised in the graph, and then dequantised, takes about 25.
  return isConstantWithin(value, opsLeft);
}

std::optional<std::vector<double>> numbersOf(Value value) {
  std::optional<Tensor> tensor = isConstantFormula(value) ? computeConstant(value) : std::nullopt;
  if (!tensor)
    return std::nullopt;
  std::vector<double> numbers;
  for (int64_t byte = 0; byte < tensor->numBytes(); byte += sizeOf(tensor->dtype))
    numbers.push_back(readElement<double>(tensor->dtype, tensor->data.get() + byte));
  return numbers;
}

} // namespace tw
