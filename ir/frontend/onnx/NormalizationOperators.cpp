// The norms.

#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/builder/Normalization.h"
#include "ir/frontend/builder/Taps.h"
#include "ir/frontend/onnx/Operator.h"

namespace tw::onnx {
namespace {

double epsilonOf(const Call &call) { return call.real("epsilon", 1e-5F); }

/// The operands of a BatchNormalization beside its input, in a shape that broadcasts to it.
struct BatchParameters {
  Formula scale, bias, mean, variance;
  /// The axes of the input along which the parameters do not vary.
  SmallVector<int64_t> axes;
};

BatchParameters batchParameters(const Call &call) {
  ArrayRef<Expr> shape = call.shape();
  // A vector is a batch with one channel. Before opset 9, each position could have parameters.
  Shape given(shape.drop_front().take_front(call.flag("spatial", true) ? 1 : shape.size()));
  Shape aligned = given;
  aligned.resize(shape.size() - 1, 1);
  if (given.empty())
    given.push_back(1);
  SmallVector<int64_t> axes{0};
  for (size_t axis = given.size() + 1; axis < shape.size(); ++axis)
    axes.push_back(static_cast<int64_t>(axis));
  auto parameter = [&](size_t number, StringRef role) {
    return shaped(call.graph, call.input(number), given, role)
        .to(realTypeFor(call.dtype()))
        .reshape(aligned);
  };
  return {parameter(1, "the scale"), parameter(2, "the bias"), parameter(3, "the mean"),
          parameter(4, "the variance"), axes};
}

Expected<Results> batchNormForTraining(const Call &call, const BatchParameters &given) {
  Moments batch = momentsOf(call.operand(0), given.axes);
  Formula result = batchNorm(batch, given.scale, given.bias, epsilonOf(call));
  double momentum = call.real("momentum", 0.9F);
  Results results = TW_TRY(result.to(call.dtype()));
  for (const Formula &statistic :
       {given.mean * momentum + batch.mean * (1 - momentum),
        given.variance * momentum + batch.variance * (1 - momentum), batch.mean, batch.variance})
    results.push_back(TW_TRY(statistic.to(dtypeOf(call.input(3))).reshape(shapeOf(call.input(3)))));
  return results;
}

Expected<Results> importBatchNormalization(const Call &call) {
  TW_TRY(checkRankAtLeast(call.input(0), 1, "the input"));
  bool hasStatistics = llvm::any_of(llvm::drop_begin(call.node.outputs),
                                    [](const std::string &name) { return !name.empty(); });
  // Before opset 14, asking for the statistics is what selects training.
  if (call.flag("training_mode", call.node.opset < 14 && hasStatistics))
    return batchNormForTraining(call, batchParameters(call));
  if (hasStatistics)
    return invalid("has running statistics as outputs, which need training_mode = 1");
  BatchParameters given = batchParameters(call);
  Results results = TW_TRY(batchNorm(call.operand(0), given.scale, given.bias, given.mean,
                                     given.variance, epsilonOf(call)));
  results.resize(call.node.outputs.size());
  return results;
}

Expected<Value> importInstanceNormalization(const Call &call) {
  TW_TRY(checkRankAtLeast(call.input(0), 2, "the input"));
  return groupNorm(call.graph, call.input(0), call.input(1), call.input(2), call.shape()[1], 1,
                   epsilonOf(call));
}

Expected<Value> importGroupNormalization(const Call &call) {
  TW_TRY(checkRankAtLeast(call.input(0), 2, "the input"));
  int64_t groups = call.integer("num_groups");
  Expr size = TW_TRY(divideEvenly(call.graph, call.shape()[1], groups, "groups"));
  auto perChannel = [&](size_t number, StringRef role) {
    // Before opset 21 the channels of a group share their scale and bias.
    return call.node.opset >= 21
               ? call.operand(number)
               : shaped(call.graph, call.input(number), {groups}, role).repeat(0, size);
  };
  Value scale = TW_TRY(perChannel(1, "the scale"));
  Value bias = TW_TRY(perChannel(2, "the bias"));
  return groupNorm(call.graph, call.input(0), scale, bias, groups, size, epsilonOf(call));
}

/// `import`, computed in f64 if the attribute "stash_type" asks for that.
template <typename Import>
Operator::Import stashing(Import import, size_t typedLike) {
  return [=](const Call &call) -> Expected<Results> {
    Call wide = call;
    if (dtypeNumbered(call.integer("stash_type")) == DType::F64)
      for (Value &input : wide.inputs)
        input = TW_TRY(call.graph.cast(input, DType::F64));
    return Formula(call.graph, import(wide)).to(dtypeOf(call.input(typedLike)));
  };
}

/// The axes from the attribute "axis" to the last.
Expected<SmallVector<int64_t>> trailingAxes(const Call &call) {
  int64_t first = TW_TRY(call.axis(-1));
  return llvm::to_vector(llvm::seq(first, call.rank()));
}

/// The statistics are computed in f32 or f64, and only given in the stash type.
Expected<Results> importLayerNormalization(const Call &call) {
  GraphBuilder &graph = call.graph;
  SmallVector<int64_t> axes = TW_TRY(trailingAxes(call));
  DType stash = call.elementType("stash_type", DType::F32);
  if (!isFloat(stash))
    return invalid("needs a float as its stash_type, not {}", nameOf(stash));
  Value input = call.input(0);
  Normalized norm =
      TW_TRY(layerNorm(graph, input, call.input(1), call.input(2), axes, epsilonOf(call)));
  Value inverse = TW_TRY((1 / Formula(graph, norm.deviation)).to(stash));
  // Before opset 17 the operator is ONNX Runtime's own, whose result has the type of the scale.
  DType dtype = dtypeOf(call.input(call.node.opset < 17 ? 1 : 0));
  return Results(
      {TW_TRY(graph.cast(norm.result, dtype)), TW_TRY(graph.cast(norm.mean, stash)), inverse});
}

Expected<Value> importRmsNormalization(const Call &call) {
  return rmsNorm(call.graph, call.input(0), call.input(1), TW_TRY(trailingAxes(call)),
                 epsilonOf(call));
}

/// ONNX Runtime's RMSNormalization, which it puts among the standard operators.
Expected<Results> importSimplifiedLayerNormalization(const Call &call) {
  Results results = TW_TRY(stashing(importRmsNormalization, 1)(call));
  Formula divisor = rootMeanSquare(call.operand(0), TW_TRY(trailingAxes(call)), epsilonOf(call));
  results.push_back(TW_TRY((1 / divisor).to(call.elementType("stash_type", DType::F32))));
  return results;
}

Expected<Value> importLpNormalization(const Call &call) {
  int64_t p = call.integer("p", 2);
  if (p != 1 && p != 2)
    return invalid("needs p = 1 or 2, not {}", p);
  return lpNorm(call.graph, call.input(0), call.integer("axis", -1), p == 2);
}

Expected<Value> importMeanVarianceNormalization(const Call &call) {
  SmallVector<int64_t> axes = call.integers("axes", {0, 2, 3});
  if (axes.empty())
    llvm::append_range(axes, llvm::seq(call.rank()));
  Moments moments = momentsOf(call.operand(0), axes);
  return (moments.centered / (sqrt(moments.variance) + call.real("epsilon", 1e-9F)))
      .to(call.dtype());
}

Expected<Value> importLrn(const Call &call) {
  TW_TRY(checkRankAtLeast(call.input(0), 2, "the input"));
  int64_t size = call.integer("size");
  if (size < 1)
    return invalid("needs a positive size, not {}", size);
  const Expr &channels = call.shape()[1];
  Taps near{positions(call.graph, size, call.rank()) - (size - 1) / 2 +
            positions(call.graph, channels, call.rank() - 2)};
  Formula x = call.operand(0);
  Formula squares = foldTaps(Fn::Add, near.zeroOutside(channels), [&](ArrayRef<Formula> channel) {
    return square(x.pick(1, channel).real());
  });
  double alpha = call.real("alpha", 1e-4F) / static_cast<double>(size);
  return (x.real() / pow(call.real("bias", 1) + alpha * squares, call.real("beta", 0.75)))
      .to(call.dtype());
}

} // namespace

std::vector<Operator> normalizationOperators() {
  AttributeRule epsilon{"epsilon", Attribute::Float};
  AttributeRule momentum{"momentum", Attribute::Float};
  AttributeRule axis{"axis", Attribute::Int};
  AttributeRule groups = required({"num_groups", Attribute::Int});
  AttributeRule stash = elementType("stash_type");
  std::vector<AttributeRule> meanVariance{{"axes", Attribute::Ints}, since(29, epsilon)};
  std::vector<Operator> rows{
      {"BatchNormalization",
       firstOpset,
       5,
       importBatchNormalization,
       {epsilon, momentum, {"spatial", Attribute::Int}},
       {1, 5}},
      {"BatchNormalization", 9, 5, importBatchNormalization, {epsilon, momentum}, {1, 5}},
      {"BatchNormalization",
       14,
       5,
       importBatchNormalization,
       {epsilon, momentum, {"training_mode", Attribute::Int}},
       {1, 3}},
      {"InstanceNormalization", firstOpset, 3, importInstanceNormalization, {epsilon}},
      {"GroupNormalization", 18, 3, importGroupNormalization, {epsilon, groups}},
      {"GroupNormalization",
       21,
       3,
       stashing(importGroupNormalization, 0),
       {epsilon, groups, stash}},
      ignoringOtherAttributes({"SimplifiedLayerNormalization",
                               firstOpset,
                               2,
                               importSimplifiedLayerNormalization,
                               {epsilon, axis, stash},
                               {1, 2}}),
      ignoringOtherAttributes({"LayerNormalization",
                               firstOpset,
                               {2, 3},
                               importLayerNormalization,
                               {epsilon, axis, stash},
                               {1, 3}}),
      {"RMSNormalization", 23, 2, stashing(importRmsNormalization, 1), {epsilon, axis, stash}},
      {"LpNormalization", firstOpset, 1, importLpNormalization, {axis, {"p", Attribute::Int}}},
      {"MeanVarianceNormalization", 9, 1, importMeanVarianceNormalization, meanVariance},
      {"LRN",
       firstOpset,
       1,
       importLrn,
       {{"alpha", Attribute::Float},
        {"beta", Attribute::Float},
        {"bias", Attribute::Float},
        required({"size", Attribute::Int})}},
  };
  for (Operator &row : rows)
    row = only(isFloat, row);
  return rows;
}

} // namespace tw::onnx
