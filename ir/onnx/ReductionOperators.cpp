// Reductions, and the layers that are made of them.

#include "ir/builder/Layers.h"
#include "ir/builder/Reductions.h"
#include "ir/onnx/Operator.h"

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
    SmallVector<int64_t> axes =
        TW_TRY(call.constantList("axes", 1)).value_or(SmallVector<int64_t>());
    if (axes.empty() && !call.flag("noop_with_empty_axes"))
      llvm::append_range(axes, llvm::seq(call.rank()));
    return keepOrDrop(call, reduce(call.operand(0), axes).to(dtypeOf(call.input(0))), axes);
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
    int64_t axis = TW_TRY(checkAxis(call.integer("axis"), call.rank()));
    if (!call.graph.assume().atMost(1, shapeOf(call.input(0))[axis]))
      return invalid("axis {} of {} has no element to pick", axis, typeOf(call.input(0)).str());
    Tie tie = call.flag("select_last_index") ? Tie::Last : Tie::First;
    return keepOrDrop(call, call.operand(0).then(positionOfExtreme, fn, axis, tie), axis);
  };
  std::vector<AttributeRule> attributes{{"axis", Attribute::Int}, {"keepdims", Attribute::Int}};
  rows.push_back({name, firstOpset, 1, import, attributes});
  attributes.push_back({"select_last_index", Attribute::Int});
  rows.push_back({name, 12, 1, import, attributes});
}

/// The axes from the attribute "axis" to the last.
Expected<SmallVector<int64_t>> trailingAxes(const Call &call, int64_t fallback) {
  int64_t first = TW_TRY(checkAxis(call.integer("axis", fallback), call.rank()));
  return llvm::to_vector(llvm::seq(first, call.rank()));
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
    return layer(call.graph, call.input(0), TW_TRY(trailingAxes(call, 1)));
  };
  auto import = [layer](const Call &call) {
    return layer(call.graph, call.input(0), call.integer("axis", -1));
  };
  rows.push_back({name, firstOpset, 1, importFlattened, {{"axis", Attribute::Int}}});
  rows.push_back({name, 13, 1, import, {{"axis", Attribute::Int}}});
}

/// The statistics are computed in f32 or f64, and only given in the stash type.
Expected<Results> importLayerNormalization(const Call &call) {
  GraphBuilder &graph = call.graph;
  SmallVector<int64_t> axes = TW_TRY(trailingAxes(call, -1));
  auto stash = static_cast<DType>(call.integer("stash_type", static_cast<int64_t>(DType::F32)));
  if (!isFloat(stash))
    return invalid("needs a float as its stash_type, not {}", nameOf(stash));
  Value input = call.input(0);
  Normalized norm = TW_TRY(
      layerNorm(graph, input, call.input(1), call.input(2), axes, call.real("epsilon", 1e-5F)));
  Value inverse = TW_TRY((1 / Formula(graph, norm.deviation)).to(stash));
  return Results({norm.result, TW_TRY(graph.cast(norm.mean, stash)), inverse});
}

} // namespace

std::vector<Operator> reductionOperators() {
  std::vector<Operator> rows{
      {"LayerNormalization",
       17,
       {2, 3},
       importLayerNormalization,
       {{"axis", Attribute::Int}, {"epsilon", Attribute::Float}, elementType("stash_type")},
       {1, 3}},
  };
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
