// Reductions, and the softmax with its kin.

#include "ir/frontend/builder/Layers.h"
#include "ir/frontend/builder/Reductions.h"
#include "ir/frontend/onnx/Operator.h"

namespace tw::onnx {
namespace {

using Axes = ArrayRef<int64_t>;
/// A function of some axes of a tensor. Its result is converted to the tensor's type.
using OverAxes = std::function<Formula(const Formula &, Axes)>;

Formula keepOrDrop(const Call &call, const Formula &result, Axes axes) {
  return call.flag("keepdims", true) ? result : result.dropAxes(axes);
}

/// The two rows of a reduction, whose axes are an input from opset `axesAsInput` on.
void addReduction(std::vector<Operator> &rows, StringRef name, const OverAxes &reduce,
                  int64_t axesAsInput = 18) {
  auto import = [reduce](const Call &call) -> Formula {
    SmallVector<int64_t> axes = TW_TRY(call.constantList("axes", 1));
    if (axes.empty() && !call.flag("noop_with_empty_axes"))
      llvm::append_range(axes, llvm::seq(call.rank()));
    return keepOrDrop(call, reduce(call.operand(0), axes).to(call.dtype()), axes);
  };
  AttributeRule keepDims{"keepdims", Attribute::Int};
  rows.push_back({name, firstOpset, 1, import, {keepDims, {"axes", Attribute::Ints}}});
  rows.push_back(
      {name, axesAsInput, {1, 2}, import, {keepDims, {"noop_with_empty_axes", Attribute::Int}}});
}

OverAxes reduceWith(Fn fn) {
  return [fn](const Formula &x, Axes axes) { return x.reduce(fn, axes); };
}

/// `x` as a float that has room for its squares and exponentials.
Formula roomy(const Formula &x) {
  return isInteger(dtypeOf(TW_TRY(x))) ? x.to(DType::F64) : x.real();
}

Formula sumOfSquares(const Formula &x, Axes axes) {
  return square(x.to(arithmeticTypeOf(dtypeOf(TW_TRY(x))))).sum(axes);
}

void addPosition(std::vector<Operator> &rows, StringRef name, Fn fn) {
  auto import = [fn](const Call &call) -> Formula {
    int64_t axis = TW_TRY(call.axis());
    if (!call.graph.assume().atMost(1, call.shape()[axis]))
      return invalid("axis {} of {} has no element to pick", axis, typeOf(call.input(0)).str());
    Tie tie = call.flag("select_last_index") ? Tie::Last : Tie::First;
    return keepOrDrop(call, call.operand(0).then(positionOfExtreme, fn, axis, tie), axis);
  };
  std::vector<AttributeRule> attributes{{"axis", Attribute::Int},
                                        {"keepdims", Attribute::Int},
                                        since(12, {"select_last_index", Attribute::Int})};
  rows.push_back({name, firstOpset, 1, import, attributes});
}

/// `axes` must be consecutive.
Expected<Value> hardmax(GraphBuilder &graph, Value input, Axes axes) {
  ArrayRef<Expr> shape = shapeOf(input);
  int64_t first = TW_TRY(checkAxis(axes.front(), std::ssize(shape)));
  Expr size = product(shape.slice(first, axes.size()));
  Formula rows = Formula(graph, input)
                     .reshape({product(shape.take_front(first)), size,
                               product(shape.drop_front(first + axes.size()))});
  Formula highest = rows.then(positionOfExtreme, Fn::Max, 1, Tie::First);
  return (highest == positions(graph, size, 1)).to(dtypeOf(input)).reshape(shape);
}

/// Before opset 13 a softmax spans every axis from its own on.
void addSoftmax(std::vector<Operator> &rows, StringRef name,
                Expected<Value> (*layer)(GraphBuilder &, Value, Axes)) {
  auto importFlattened = [layer](const Call &call) -> Expected<Value> {
    int64_t first = TW_TRY(call.axis(1));
    return layer(call.graph, call.input(0), llvm::to_vector(llvm::seq(first, call.rank())));
  };
  auto import = [layer](const Call &call) {
    return layer(call.graph, call.input(0), call.integer("axis", -1));
  };
  rows.push_back({name, firstOpset, 1, importFlattened, {{"axis", Attribute::Int}}});
  rows.push_back({name, 13, 1, import, {{"axis", Attribute::Int}}});
}

} // namespace

std::vector<Operator> reductionOperators() {
  std::vector<Operator> rows;
  addSoftmax(rows, "Softmax", softmax);
  addSoftmax(rows, "LogSoftmax", logSoftmax);
  addSoftmax(rows, "Hardmax", hardmax);
  addPosition(rows, "ArgMin", Fn::Min);
  addPosition(rows, "ArgMax", Fn::Max);
  addReduction(rows, "ReduceSum", reduceWith(Fn::Add), 13);
  addReduction(rows, "ReduceProd", reduceWith(Fn::Mul));
  addReduction(rows, "ReduceMin", reduceWith(Fn::Min));
  addReduction(rows, "ReduceMax", reduceWith(Fn::Max));
  addReduction(rows, "ReduceMean", &Formula::mean);
  addReduction(rows, "ReduceSumSquare", sumOfSquares);
  addReduction(rows, "ReduceL1", [](const Formula &x, Axes axes) { return abs(x).sum(axes); });
  addReduction(rows, "ReduceL2",
               [](const Formula &x, Axes axes) { return sqrt(sumOfSquares(roomy(x), axes)); });
  addReduction(rows, "ReduceLogSum",
               [](const Formula &x, Axes axes) { return log(roomy(x).sum(axes)); });
  addReduction(rows, "ReduceLogSumExp",
               [](const Formula &x, Axes axes) { return logSumExp(roomy(x), axes); });
  return rows;
}

} // namespace tw::onnx
