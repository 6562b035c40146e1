// The activations, products and convolutions that ONNX Runtime's optimisers fuse, taken apart
// again. Also its names for operators that later became standard.

#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/builder/Layers.h"
#include "ir/frontend/builder/Reductions.h"
#include "ir/frontend/onnx/Domains.h"
#include "ir/frontend/onnx/StandardForms.h"
#include "ir/frontend/onnx/WindowAttributes.h"

#include "llvm/ADT/StringSwitch.h"

namespace tw::onnx {
namespace {

//===------------------------------------------------------------------------------------------===//
// Elementwise operators
//===------------------------------------------------------------------------------------------===//

/// `x` as f32 or f64, plus input `number` along its last axis if the node has that input.
Formula biased(const Call &call, const Formula &x, size_t number) {
  if (!call.input(number))
    return x.real();
  TW_TRY(checkRankAtLeast(TW_TRY(x), 1, "the input"));
  const Expr &width = shapeOf(TW_TRY(x)).back();
  return x.real() + shaped(call.graph, call.input(number), width, "the bias").real();
}

template <GeluForm Form>
Formula importGelu(const Call &call) {
  return biased(call, call.operand(0), 1).then(gelu, Form).to(call.dtype());
}

Formula importQuickGelu(const Call &call) {
  auto alpha = static_cast<float>(call.real("alpha", 1.702F));
  return importAs(call, "Swish", lastOpset, call.operand(0), {realAttribute("alpha", alpha)});
}

Formula importBiasSplitGelu(const Call &call) {
  Formula x = biased(call, call.operand(0), 1);
  Expr half = TW_TRY(divideEvenly(call.graph, shapeOf(TW_TRY(x)).back(), 2, "halves"));
  return (x.slice(-1, 0, half) * x.slice(-1, half, half).then(gelu, GeluForm::Erf))
      .to(call.dtype());
}

Formula importBiasAdd(const Call &call) {
  Formula skip = shaped(call.graph, call.input(2), call.shape(), "the residual");
  return (biased(call, call.operand(0), 1) + skip.real()).to(call.dtype());
}

/// The bias is a stack of rows. Either each row serves consecutive rows of the input, or the whole
/// stack repeats.
Formula importBiasSoftmax(const Call &call) {
  int64_t axis = TW_TRY(call.axis(1));
  Expr width = product(call.shape().drop_front(axis));
  std::optional<Expr> given = remainingSize(call.graph, call.input(1), width);
  std::optional<Expr> repeats =
      given ? remainingSize(call.graph, call.input(0), *given * width) : std::nullopt;
  if (!repeats)
    return invalid("cannot add {} to {}", typeOf(call.input(1)).str(), typeOf(call.input(0)).str());
  Formula bias = call.operand(1).reshape({*given, width});
  Formula sum = call.flag("is_inner_broadcast")
                    ? call.operand(0).reshape({*given, *repeats, width}) + bias.insertAxes(1)
                    : call.operand(0).reshape({*repeats, *given, width}) + bias;
  return sum.then(softmax, ArrayRef<int64_t>(-1)).reshape(call.shape());
}

Expected<Results> importBiasDropout(const Call &call) {
  SmallVector<Formula> inputs{call.operand(0) +
                              call.operand(1).then(&GraphBuilder::broadcastable, call.shape())};
  if (call.input(4))
    inputs.append(
        {call.input(3) ? call.operand(3) : filled(call.graph, DType::F32, 0.5), call.operand(4)});
  Formula result = importAs(call, "Dropout", lastOpset, inputs);
  if (call.input(2))
    result = result + shaped(call.graph, call.input(2), call.shape(), "the residual");
  return Results({TW_TRY(result), TW_TRY(filled(call.graph, DType::Bool, 1, call.shape()))});
}

//===------------------------------------------------------------------------------------------===//
// Products
//===------------------------------------------------------------------------------------------===//

/// The attribute "activation_alpha" is the activation's own "alpha", and so on.
Formula activateProduct(const Call &call, const Formula &x) {
  std::vector<Attribute> parameters;
  for (const Attribute &attribute : call.node.attributes)
    if (StringRef name = attribute.name; name.consume_front("activation_"))
      parameters.emplace_back(attribute).name = name;
  return importAs(call, call.text("activation", "Identity"), lastOpset, x, parameters);
}

Formula importFusedGemm(const Call &call) {
  return activateProduct(call, {call.graph, TW_TRY(call.as("Gemm", 13, call.inputs)).front()});
}

/// `side` is "A" or "B". A transposed batch has the matrix's first axis in front of it.
Formula matrixOperand(const Call &call, size_t number, StringRef side) {
  Formula matrix = call.operand(number);
  size_t rank = shapeOf(call.input(number)).size();
  if (call.flag(("transBatch" + side).str())) {
    TW_TRY(checkRankAtLeast(call.input(number), 3, "an operand whose batch is transposed"));
    matrix = matrix.transpose(axisOrder({}, 1, rank - 2, {0, static_cast<int64_t>(rank) - 1}));
  }
  return call.flag(("trans" + side).str()) && rank >= 2 ? matrix.swapAxes(-1, -2) : matrix;
}

Formula importFusedMatMul(const Call &call) {
  Formula lhs = matrixOperand(call, 0, "A");
  Formula rhs = matrixOperand(call, 1, "B");
  double alpha = call.real("alpha", 1);
  // A product may lie outside the range of 16 bits until alpha has scaled it.
  return activateProduct(
      call, alpha == 1 ? lhs.times(rhs) : (lhs.real().times(rhs.real()) * alpha).to(call.dtype()));
}

Formula importGemmFastGelu(const Call &call) {
  return biased(call, call.operand(0).times(call.operand(1)), 2)
      .then(gelu, GeluForm::Tanh)
      .to(call.dtype());
}

Formula importCDist(const Call &call) {
  TW_TRY(checkRank(call.input(0), 2, "the first input"));
  TW_TRY(checkRank(call.input(1), 2, "the second input"));
  Formula others = shaped(call.graph, call.input(1), {shapeOf(call.input(1))[0], call.shape()[1]},
                          "the second input");
  Formula squares = squaredDistances(call.operand(0), others);
  return call.text("metric") == "euclidean" ? sqrt(squares) : squares;
}

//===------------------------------------------------------------------------------------------===//
// Convolutions
//===------------------------------------------------------------------------------------------===//

/// The activation's parameters are one list, in the order in which its schema had them.
Formula activateConvolution(const Call &call, const Formula &x) {
  StringRef name = call.text("activation", "Identity");
  SmallVector<StringRef> keys = llvm::StringSwitch<SmallVector<StringRef>>(name)
                                    .Case("LeakyRelu", {"alpha"})
                                    .Case("HardSigmoid", {"alpha", "beta"})
                                    .Case("Clip", {"min", "max"})
                                    .Default({});
  const Attribute *list = call.node.find("activation_params");
  ArrayRef<float> values = list ? ArrayRef(list->reals) : ArrayRef<float>();
  if (values.size() != keys.size())
    return invalid("needs {} activation_params for {}, not {}", keys.size(), name, values.size());
  std::vector<Attribute> parameters;
  for (auto [key, value] : llvm::zip_equal(keys, values))
    parameters.push_back(realAttribute(key, value));
  return importAs(call, name, name == "Clip" ? firstOpset : lastOpset, x, parameters);
}

Formula channelsFirst(const Formula &x) {
  TW_TRY(checkRankAtLeast(TW_TRY(x), 3, "an operand"));
  int64_t last = typeOf(TW_TRY(x)).getRank() - 1;
  return x.transpose(axisOrder({0, last}, 1, last - 1, {}));
}

/// The first `moved` of the input and the weights have their channels last, and if the input does
/// then so does the result.
Operator::Import fusedConvolution(size_t moved) {
  return [moved](const Call &call) -> Expected<Results> {
    SmallVector<Formula> inputs{call.operand(0), call.operand(1)};
    if (call.input(2))
      inputs.push_back(call.operand(2));
    for (Formula &input : llvm::MutableArrayRef(inputs).take_front(moved))
      input = channelsFirst(input);
    Formula result(call.graph,
                   TW_TRY(call.as("Conv", lastOpset, TW_TRY(valuesOf(inputs)))).front());
    Shape shape(shapeOf(TW_TRY(result)));
    if (moved > 0)
      result = result.transpose(axisOrder({0}, 2, shape.size() - 2, {1}));
    if (call.input(3))
      result = result + shaped(call.graph, call.input(3), shapeOf(TW_TRY(result)), "the residual");
    return activateConvolution(call, result);
  };
}

/// An operator that is the standard `op` of `opset` under another name.
Operator::Import alias(StringRef op, int64_t opset) {
  return [=](const Call &call) { return call.as(op, opset, call.inputs); };
}

Formula importRange(const Call &call) {
  return importAs(
      call, "Range", lastOpset,
      {call.operand(0).reshape({}), call.operand(1).reshape({}),
       call.input(2) ? call.operand(2).reshape({}) : filled(call.graph, call.dtype(), 1)});
}

Formula importExpandDims(const Call &call) {
  return importAs(call, "Unsqueeze", lastOpset, {call.operand(0), call.operand(1).reshape({1})});
}

} // namespace

std::vector<Operator> fusedOperators() {
  using Rules = std::vector<AttributeRule>;
  auto plus = [](Rules rules, const Rules &more) {
    llvm::append_range(rules, more);
    return rules;
  };
  Rules transposing{
      {"alpha", Attribute::Float}, {"transA", Attribute::Int}, {"transB", Attribute::Int}};
  Rules batched =
      plus(transposing, {{"transBatchA", Attribute::Int}, {"transBatchB", Attribute::Int}});
  Rules activation{choice("activation", {"Elu", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu",
                                         "Relu", "Selu", "Sigmoid", "Softmax", "Softplus",
                                         "Softsign", "Tanh", "ThresholdedRelu"}),
                   {"activation_alpha", Attribute::Float},
                   {"activation_beta", Attribute::Float},
                   {"activation_gamma", Attribute::Float}};
  Rules convolution = slideRules(/*needsKernelShape=*/false, {{"group", Attribute::Int}});
  Rules activated =
      plus(convolution, {choice("activation", {"Clip", "HardSigmoid", "HardSwish", "LeakyRelu",
                                               "Relu", "Sigmoid", "Tanh"}),
                         {"activation_params", Attribute::Floats}});
  std::vector<Operator> rows{
      {"com.microsoft.Gelu", 1, 1, importGelu<GeluForm::Erf>},
      {"com.microsoft.BiasGelu", 1, 2, importGelu<GeluForm::Erf>},
      {"com.microsoft.FastGelu", 1, {1, 2}, importGelu<GeluForm::Tanh>},
      {"com.microsoft.QuickGelu", 1, 1, importQuickGelu, {{"alpha", Attribute::Float}}},
      {"com.microsoft.BiasSplitGelu", 1, 2, importBiasSplitGelu},
      {"com.microsoft.BiasAdd", 1, 3, importBiasAdd},
      {"com.microsoft.BiasSoftmax",
       1,
       2,
       importBiasSoftmax,
       {{"axis", Attribute::Int}, required({"is_inner_broadcast", Attribute::Int})}},
      ignoringOtherAttributes({"com.microsoft.BiasDropout",
                               1,
                               {2, 5},
                               importBiasDropout,
                               {{"seed", Attribute::Int}},
                               {1, 2}}),

      {"com.microsoft.FusedGemm",
       1,
       {2, 3},
       importFusedGemm,
       plus(plus(transposing, activation), {{"beta", Attribute::Float}})},
      {"com.microsoft.TransposeMatMul", 1, 2, importFusedMatMul, transposing},
      {"com.microsoft.FusedMatMul", 1, 2, importFusedMatMul, batched},
      {"com.microsoft.FusedMatMulActivation", 1, 2, importFusedMatMul,
       plus(plus(batched, activation), {{"activation_axis", Attribute::Int}})},
      {"com.microsoft.GemmFastGelu", 1, {2, 3}, importGemmFastGelu},
      {"com.microsoft.CDist", 1, 2, importCDist, {choice("metric", {"euclidean", "sqeuclidean"})}},

      {"com.microsoft.FusedConv", 1, {2, 4}, fusedConvolution(0), activated},
      {"com.microsoft.NhwcFusedConv", 1, {2, 4}, fusedConvolution(1), activated},
      {"com.microsoft.NhwcConv", 1, {2, 3}, fusedConvolution(2), convolution},
  };
  for (Operator &row : rows)
    row = only(isFloat, row);
  rows.insert(
      rows.end(),
      {{"com.microsoft.ExpandDims", 1, 2, importExpandDims},
       {"com.microsoft.GatherND", 1, 2, alias("GatherND", 11)},
       {"com.microsoft.GridSample",
        1,
        2,
        alias("GridSample", 16),
        {{"align_corners", Attribute::Int},
         choice("mode", {"bilinear", "nearest", "bicubic"}),
         choice("padding_mode", {"zeros", "border", "reflection"})}},
       {"com.microsoft.Range", 1, {2, 3}, importRange},
       {"com.microsoft.Trilu", 1, {1, 2}, alias("Trilu", 14), {{"upper", Attribute::Int}}}});
  return rows;
}

} // namespace tw::onnx
