// ONNX Runtime's norms, which also add what comes before them.

#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/builder/Normalization.h"
#include "ir/frontend/onnx/Domains.h"
#include "ir/frontend/onnx/StandardForms.h"

namespace tw::onnx {
namespace {

/// The default of the layer norms, which is BERT's.
constexpr float layerEpsilon = 1e-12F;

/// Input `number`, which has an element for each position along the last axis of `x`.
Formula perFeature(const Call &call, Value x, size_t number, StringRef role) {
  return shaped(call.graph, call.input(number), shapeOf(x).back(), role);
}

/// The input plus the skip connection and the bias, as f32 or f64.
Formula skipSum(const Call &call, size_t bias) {
  TW_TRY(checkRankAtLeast(call.input(0), 1, "the input"));
  Formula sum = call.operand(0).real();
  // The bias comes first, where it can join the product that made the input.
  if (call.input(bias))
    sum = sum + perFeature(call, call.input(0), bias, "the bias").real();
  return sum + call.operand(1).then(&GraphBuilder::broadcastable, call.shape()).real();
}

Expected<Normalized> normalizeFeatures(const Call &call, Value x, size_t scale, size_t shift) {
  return layerNorm(call.graph, x, TW_TRY(perFeature(call, x, scale, "gamma")),
                   call.input(shift) ? TW_TRY(perFeature(call, x, shift, "beta")) : Value(), -1,
                   call.real("epsilon", layerEpsilon));
}

Expected<Results> importSkipLayerNormalization(const Call &call) {
  Formula sum = skipSum(call, 4);
  Normalized norm = TW_TRY(normalizeFeatures(call, TW_TRY(sum), 2, 3));
  auto as = [&](DType dtype, Value value) { return Formula(call.graph, value).to(dtype); };
  return Results(TW_TRY(valuesOf({as(call.dtype(), norm.result), as(DType::F32, norm.mean),
                                  1 / as(DType::F32, norm.deviation), sum.to(call.dtype())})));
}

Expected<Results> importSkipSimplifiedLayerNormalization(const Call &call) {
  if (hasOutput(call, 1))
    return invalid("is not supported with the output \"mean\", since it subtracts none");
  Formula sum = skipSum(call, 3);
  Value scale = TW_TRY(perFeature(call, TW_TRY(sum), 2, "gamma"));
  double epsilon = call.real("epsilon", layerEpsilon);
  Formula result = sum.then(rmsNorm, scale, ArrayRef<int64_t>(-1), epsilon);
  Formula inverse = 1 / rootMeanSquare(sum, -1, epsilon);
  return Results({TW_TRY(result.to(call.dtype())), Value(), TW_TRY(inverse.to(DType::F32)),
                  TW_TRY(sum.to(call.dtype()))});
}

enum EmbeddingInput : uint8_t {
  Tokens,
  Segments,
  TokenTable,
  PositionTable,
  SegmentTable,
  Gamma,
  Beta,
  Mask,
  Positions
};

Expected<Results> importEmbedLayerNormalization(const Call &call) {
  GraphBuilder &graph = call.graph;
  TW_TRY(checkRank(call.input(Tokens), 2, "the tokens"));
  TW_TRY(checkFloat(call.input(TokenTable)));
  if (!call.input(Segments) != !call.input(SegmentTable))
    return invalid("needs both segment_ids and segment_embedding, or neither");
  ArrayRef<Expr> shape = call.shape();
  auto embed = [&](EmbeddingInput table, const Formula &ids) -> Formula {
    TW_TRY(checkRank(call.input(table), 2, "an embedding"));
    return call.operand(table).take(ids.then(&GraphBuilder::broadcastable, shape), 0).real();
  };
  Formula sum = embed(TokenTable, call.operand(Tokens)) +
                embed(PositionTable,
                      call.input(Positions) ? call.operand(Positions) : positions(graph, shape[1]));
  if (call.input(Segments))
    sum = sum + embed(SegmentTable, call.operand(Segments));
  Normalized norm = TW_TRY(normalizeFeatures(call, TW_TRY(sum), Gamma, Beta));

  Formula lengths = call.input(Mask) ? (shaped(graph, call.input(Mask), shape, "the mask") == 1)
                                           .to(DType::I32)
                                           .sum(1)
                                           .dropAxes(1)
                                     : filled(graph, DType::I32, 0, shape[0]);
  DType dtype = dtypeOf(call.input(TokenTable));
  return Results(TW_TRY(valuesOf({Formula(graph, norm.result).to(dtype), lengths, sum.to(dtype)})));
}

/// GroupNorm, and SkipGroupNorm, which has two more inputs and gives their sum too.
Expected<Results> importGroupNorm(const Call &call) {
  GraphBuilder &graph = call.graph;
  TW_TRY(checkRank(call.input(0), 4, "the input"));
  bool hasChannelsLast = call.flag("channels_last", true);
  auto channelsFirst = [&](const Formula &x) {
    return hasChannelsLast ? x.transpose({0, 3, 1, 2}) : x;
  };
  auto restore = [&](const Formula &x) {
    return (hasChannelsLast ? x.transpose({0, 2, 3, 1}) : x).to(call.dtype());
  };
  Formula sum = channelsFirst(call.operand(0)).real();
  Shape shape(shapeOf(TW_TRY(sum)));
  if (call.input(3)) {
    Formula skip = shapeOf(call.input(3)).size() == 2 ? call.operand(3).insertAxes({2, 3})
                                                      : channelsFirst(call.operand(3));
    sum = sum + skip.then(&GraphBuilder::broadcastable, shape).real();
  }
  if (call.input(4))
    sum = sum + perChannel(graph, TW_TRY(sum), call.input(4), "the bias").real();

  int64_t groups = call.integer("groups");
  Formula result = sum.then(groupNorm, call.input(1), call.input(2), Expr(groups),
                            TW_TRY(divideEvenly(graph, shape[1], groups, "groups")),
                            call.real("epsilon", 1e-5F));
  if (call.flag("activation"))
    result = importAs(call, "Swish", lastOpset, result);
  return Results({TW_TRY(restore(result)), TW_TRY(restore(sum))});
}

} // namespace

std::vector<Operator> fusedNormOperators() {
  AttributeRule epsilon{"epsilon", Attribute::Float};
  std::vector<AttributeRule> grouped{epsilon,
                                     required({"groups", Attribute::Int}),
                                     required(integerChoice("activation", {0, 1})),
                                     {"channels_last", Attribute::Int}};
  return {
      only(isFloat, {"com.microsoft.SkipLayerNormalization",
                     1,
                     {3, 5},
                     importSkipLayerNormalization,
                     {epsilon},
                     {1, 4}}),
      only(isFloat, {"com.microsoft.SkipSimplifiedLayerNormalization",
                     1,
                     {3, 4},
                     importSkipSimplifiedLayerNormalization,
                     {epsilon},
                     {1, 4}}),
      // "mask_index_type" only tells shape inference whether the second output is in use.
      {"com.microsoft.EmbedLayerNormalization",
       1,
       {7, 9, {Segments, SegmentTable}},
       importEmbedLayerNormalization,
       {epsilon, integerChoice("mask_index_type", {0, 1})},
       {1, 3}},
      only(isFloat, {"com.microsoft.GroupNorm", 1, 3, importGroupNorm, grouped}),
      only(isFloat, {"com.microsoft.SkipGroupNorm", 1, {4, 5}, importGroupNorm, grouped, {1, 2}}),
  };
}

} // namespace tw::onnx
