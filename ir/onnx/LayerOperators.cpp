// Products, reductions, and the layers that are made of them.

#include "ir/builder/Indexing.h"
#include "ir/builder/Layers.h"
#include "ir/onnx/Operator.h"

namespace tw::onnx {
namespace {

Expected<Value> importMatMul(const Call &call) {
  return call.graph.matmul(call.input(0), call.input(1));
}

Expected<Value> gemmOperand(const Call &call, size_t number, StringRef transposed) {
  Value input = call.input(number);
  if (typeOf(input).getRank() != 2)
    return invalid("needs a matrix, not {}", typeOf(input).str());
  return call.flag(transposed) ? call.graph.transpose(input, {1, 0}) : input;
}

Expected<Value> scaled(const Call &call, Value value, StringRef attribute) {
  double factor = call.real(attribute, 1);
  if (factor == 1)
    return value;
  if (!isFloat(dtypeOf(value)))
    return invalid("is not supported on {} with {} = {}", nameOf(dtypeOf(value)), attribute,
                   factor);
  return call.graph.map(Fn::Mul, {value, call.graph.scalar(dtypeOf(value), factor)});
}

Expected<Value> importGemm(const Call &call) {
  Value lhs = TW_TRY(gemmOperand(call, 0, "transA"));
  Value rhs = TW_TRY(gemmOperand(call, 1, "transB"));
  Value result = TW_TRY(call.graph.matmul(lhs, rhs));
  result = TW_TRY(scaled(call, result, "alpha"));
  // As in BLAS, a beta of 0 ignores even a NaN.
  if (!call.input(2) || call.real("beta", 1) == 0)
    return result;
  TW_TRY(call.graph.broadcastable(call.input(2), shapeOf(result)));
  Value bias = TW_TRY(scaled(call, call.input(2), "beta"));
  return call.graph.map(Fn::Add, {result, bias});
}

/// A function of some axes of a tensor.
using OverAxes = std::function<Expected<Value>(GraphBuilder &, Value, ArrayRef<int64_t>)>;

/// The two rows of a reduction, whose axes are an input from opset `axesAsInput` on.
void addReduction(std::vector<Operator> &rows, StringRef name, int64_t axesAsInput,
                  const OverAxes &reduce) {
  auto import = [reduce](const Call &call) -> Expected<Value> {
    SmallVector<int64_t> axes =
        TW_TRY(call.constantList("axes", 1)).value_or(SmallVector<int64_t>());
    if (axes.empty() && !call.flag("noop_with_empty_axes"))
      llvm::append_range(axes, llvm::seq(call.rank()));
    Value result = TW_TRY(reduce(call.graph, call.input(0), axes));
    return call.flag("keepdims", true) ? result : dropAxes(call.graph, result, axes);
  };
  AttributeRule keepDims{"keepdims", Attribute::Int};
  rows.push_back({name, firstOpset, 1, import, {keepDims, {"axes", Attribute::Ints}}});
  rows.push_back(
      {name, axesAsInput, {1, 2}, import, {keepDims, {"noop_with_empty_axes", Attribute::Int}}});
}

OverAxes reduceWith(Fn fn) {
  return [fn](GraphBuilder &graph, Value input, ArrayRef<int64_t> axes) {
    return graph.reduce(fn, input, axes);
  };
}

/// The axes from the attribute "axis" to the last.
Expected<SmallVector<int64_t>> trailingAxes(const Call &call, int64_t fallback) {
  int64_t first = TW_TRY(checkAxis(call.integer("axis", fallback), call.rank()));
  return llvm::to_vector(llvm::seq(first, call.rank()));
}

/// Before opset 13 a softmax spans every axis from its own on.
void addSoftmax(std::vector<Operator> &rows, StringRef name, const OverAxes &layer) {
  auto importFlattened = [layer](const Call &call) -> Expected<Value> {
    return layer(call.graph, call.input(0), TW_TRY(trailingAxes(call, 1)));
  };
  auto import = [layer](const Call &call) {
    return layer(call.graph, call.input(0), call.integer("axis", -1));
  };
  rows.push_back({name, firstOpset, 1, importFlattened, {{"axis", Attribute::Int}}});
  rows.push_back({name, 13, 1, import, {{"axis", Attribute::Int}}});
}

std::optional<std::string> refuseStashType(const Attribute &attribute) {
  if (dtypeNumbered(attribute.integer) == DType::F32)
    return std::nullopt;
  return elementTypeName(attribute.integer);
}

Expected<Results> importLayerNormalization(const Call &call) {
  GraphBuilder &graph = call.graph;
  SmallVector<int64_t> axes = TW_TRY(trailingAxes(call, -1));
  Normalized norm = TW_TRY(layerNorm(graph, call.input(0), call.input(1), call.input(2), axes,
                                     call.real("epsilon", 1e-5F)));
  Value mean = TW_TRY(graph.cast(norm.mean, DType::F32));
  Value inverse = TW_TRY(graph.map(Fn::Div, {call.scalar(1), norm.deviation}));
  inverse = TW_TRY(graph.cast(inverse, DType::F32));
  return Results({norm.result, mean, inverse});
}

std::optional<std::string> refuseGeluForm(const Attribute &attribute) {
  if (attribute.text == "none" || attribute.text == "tanh")
    return std::nullopt;
  return fmt::format("\"{}\"", attribute.text);
}

Expected<Value> importGelu(const Call &call) {
  return gelu(call.graph, call.input(0),
              call.text("approximate") == "tanh" ? GeluForm::Tanh : GeluForm::Erf);
}

} // namespace

std::vector<Operator> layerOperators() {
  std::vector<AttributeRule> gemm{{"alpha", Attribute::Float},
                                  {"beta", Attribute::Float},
                                  {"transA", Attribute::Int},
                                  {"transB", Attribute::Int}};
  std::vector<Operator> rows{
      {"MatMul", firstOpset, 2, importMatMul},
      {"Gemm", firstOpset, 3, importGemm, gemm},
      {"Gemm", 11, {2, 3}, importGemm, gemm},
      {"LayerNormalization",
       17,
       {2, 3},
       importLayerNormalization,
       {{"axis", Attribute::Int},
        {"epsilon", Attribute::Float},
        {"stash_type", Attribute::Int, /*isRequired=*/false, refuseStashType}},
       {1, 3}},
      {"Gelu",
       20,
       1,
       importGelu,
       {{"approximate", Attribute::String, /*isRequired=*/false, refuseGeluForm}}},
  };
  addSoftmax(rows, "Softmax", softmax);
  addSoftmax(rows, "LogSoftmax", logSoftmax);
  addReduction(rows, "ReduceSum", 13, reduceWith(Fn::Add));
  addReduction(rows, "ReduceProd", 18, reduceWith(Fn::Mul));
  addReduction(rows, "ReduceMin", 18, reduceWith(Fn::Min));
  addReduction(rows, "ReduceMax", 18, reduceWith(Fn::Max));
  addReduction(rows, "ReduceMean", 18, mean);
  return rows;
}

} // namespace tw::onnx
