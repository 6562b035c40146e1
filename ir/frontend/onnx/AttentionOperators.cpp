// Attention and rotary embeddings.

#include "ir/frontend/builder/Attention.h"
#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/builder/Layers.h"
#include "ir/frontend/onnx/ImportState.h"
#include "ir/frontend/onnx/Operator.h"

namespace tw::onnx {
namespace {

/// Input `number` as `[batch, heads, length, size]`. If it is `[batch, length, heads * size]`,
/// `attribute` counts the heads.
Formula headsOf(const Call &call, size_t number, StringRef attribute) {
  ArrayRef<Expr> shape = shapeOf(call.input(number));
  if (shape.size() == 4)
    return call.operand(number);
  if (shape.size() != 3)
    return invalid("needs 3 or 4 axes, not {}", typeOf(call.input(number)).str());
  if (!call.node.find(attribute))
    return invalid("needs the attribute \"{}\" for an input with 3 axes", attribute);
  return call.operand(number).then(splitHeads, call.integer(attribute));
}

//===------------------------------------------------------------------------------------------===//
// Attention
//===------------------------------------------------------------------------------------------===//

enum AttentionInput : uint8_t { Query, Key, Values, Mask, PastKey, PastValues, KeyCounts };

/// The keys or the values, behind those of the past.
Formula present(const Call &call, AttentionInput current, AttentionInput past) {
  Formula heads = headsOf(call, current, "kv_num_heads");
  return call.input(past) ? Formula::concat({call.operand(past), heads}, 2) : heads;
}

Formula givenMask(const Call &call, const ScoreMasks &masks, TensorType scores) {
  Formula bias = masks.asBias(call.operand(Mask));
  // From opset 24, a mask that is too short hides the keys that it does not reach. One of width 1
  // would broadcast without a guard, so it is padded for any number of keys.
  ArrayRef<Expr> shape = shapeOf(call.input(Mask));
  const Expr &keys = scores.getShape().back();
  if (call.node.opset < 24 || shape.empty() ||
      !(shape.back() == 1 || provablyAtMost(shape.back() + 1, keys)))
    return bias;
  Shape after(shape.size(), 0);
  after.back() = keys - shape.back();
  return bias.then(&GraphBuilder::pad, call.graph.scalar(scores.getDtype(), -infinity),
                   Shape(shape.size(), 0), after);
}

/// `scores` are `[batch, heads, queries, keys]`.
ScoreMasks masksOf(const Call &call, TensorType scores) {
  ScoreMasks masks(call.graph, scores);
  if (call.input(Mask))
    masks.add(givenMask(call, masks, scores));

  ArrayRef<Expr> shape = scores.getShape();
  Formula key = masks.keyPositions();
  Formula query = masks.queryPositions();
  if (call.input(PastKey))
    query = query + shapeOf(call.input(PastKey))[2];
  if (call.input(KeyCounts)) {
    Formula counts = shaped(call.graph, call.input(KeyCounts), shape[0], "nonpad_kv_seqlen")
                         .insertAxes({1, 2, 3});
    masks.hideUnless(key < counts, /*mayHideRows=*/true);
    query = query + (counts - shape[2]);
  }
  Expr left = saturate(call.integer("left_window_size", -1));
  Expr right = call.flag("is_causal") ? 0 : saturate(call.integer("right_window_size", -1));
  if (right.isNonNegative())
    masks.hideUnless(key <= query + right, /*mayHideRows=*/false);
  if (left.isNonNegative())
    masks.hideUnless(query - left <= key, /*mayHideRows=*/true);
  return masks;
}

Expected<Results> importAttention(const Call &call) {
  if (!call.input(PastKey) != !call.input(PastValues))
    return invalid("needs both past_key and past_value, or neither");
  if (call.input(PastKey) && call.input(KeyCounts))
    return invalid("cannot have both past_key and nonpad_kv_seqlen");
  int64_t shownStage = call.integer("qk_matmul_output_mode");
  if (shownStage < 0 || shownStage > 3)
    return invalid("needs a qk_matmul_output_mode from 0 to 3, not {}", shownStage);

  // A softmax is computed in f32 or wider anyway.
  DType resultType = dtypeOf(call.input(Query));
  DType dtype =
      dtypeNumbered(call.integer("softmax_precision")) == DType::F64 ? DType::F64 : resultType;
  Formula queries = headsOf(call, Query, "q_num_heads").to(dtype);
  Formula keys = present(call, Key, PastKey);
  Formula values = present(call, Values, PastValues);

  queries =
      call.node.find("scale") ? queries * call.real("scale", 1) : queries.then(scaleByHeadSize);
  Formula scores = scoresOf(queries, keys);
  ScoreMasks biases = masksOf(call, typeOf(TW_TRY(scores)));
  Formula capped = softCapped(scores, call.real("softcap", 0));
  Formula logits = biases.addTo(capped);
  Formula weights = logits.then(softmax, ArrayRef<int64_t>(-1));
  Formula result = biases.zeroMaskedRows(weigh(weights, values)).to(resultType);

  std::array stages{scores, capped, logits, biases.zeroMaskedRows(weights)};
  return Results({TW_TRY(call.rank() == 4 ? result : joinHeads(result)), TW_TRY(keys),
                  TW_TRY(values), TW_TRY(stages[shownStage].to(resultType))});
}

/// `x`, after the subgraph in `attribute` if the node has one.
Formula modified(const Call &call, StringRef attribute, const Formula &x) {
  auto body = llvm::find_if(call.node.blocks,
                            [&](const Block &block) { return block.attribute == attribute; });
  if (body == call.node.blocks.end())
    return x;
  if (body->parameters.size() != 1 || body->results.size() != 1)
    return invalid("its {} needs one input and one output", attribute);
  Value given = TW_TRY(x);
  Results results = TW_TRY(call.importSubgraph(*body, given));
  call.graph.setNode(call.node.name);
  Value result = results.front();
  if (!result || call.state->isContainer(result) || dtypeOf(result) != dtypeOf(given))
    return invalid("its {} must give {}, from constants for what decides a rank or an axis",
                   attribute, typeOf(given).str());
  return shaped(call.graph, result, shapeOf(given), fmt::format("what its {} gives", attribute));
}

Formula importFlexAttention(const Call &call) {
  for (Value input : call.inputs)
    TW_TRY(checkRank(input, 4, "each input"));
  DType dtype = call.elementType("softmax_precision", realTypeFor(call.dtype()));
  Formula queries = call.operand(Query).to(dtype);
  queries =
      call.node.find("scale") ? queries * call.real("scale", 1) : queries.then(scaleByHeadSize);
  Formula scores = modified(call, "score_mod", scoresOf(queries, call.operand(Key)));
  Formula weights = modified(call, "prob_mod", scores.then(softmax, ArrayRef<int64_t>(-1)));
  return weigh(weights, call.operand(Values)).to(call.dtype());
}

//===------------------------------------------------------------------------------------------===//
// Rotary embeddings
//===------------------------------------------------------------------------------------------===//

/// The cosines or the sines of each token's `pairs` angles, as `[batch, length, pairs]`.
Formula angleTable(const Call &call, size_t number, const Expr &pairs) {
  TW_TRY(checkRank(call.input(number), call.input(3) ? 2 : 3, "a cache"));
  if (!call.graph.assume().equal(shapeOf(call.input(number)).back(), pairs))
    return invalid("needs a cache of {} angles for each position, not {}", pairs.str(),
                   typeOf(call.input(number)).str());
  if (!call.input(3))
    return call.operand(number);
  TW_TRY(checkRank(call.input(3), 2, "the positions"));
  return call.operand(number).take(call.operand(3), 0);
}

Expected<Value> importRotaryEmbedding(const Call &call) {
  // The heads stay where they are, so that nothing is transposed.
  Formula x = headsOf(call, 0, "num_heads");
  if (call.rank() == 3)
    x = x.swapAxes(1, 2);
  Shape shape(shapeOf(TW_TRY(x)));
  Expr size = shape.back();
  int64_t given = call.integer("rotary_embedding_dim");
  Expr rotated = given == 0 ? size : given;
  if (given < 0 || !call.graph.assume().atMost(rotated, size))
    return invalid("cannot rotate {} of a head's {} elements", given, size.str());
  Expr pairs = shape.back() = TW_TRY(divideEvenly(call.graph, rotated, 2, "halves"));

  // The two elements of a pair get an axis of their own. The rotation is then one map, which fuses.
  int64_t side = call.flag("interleaved") ? 4 : 3;
  auto angles = [&](size_t number) {
    return angleTable(call, number, pairs)
        .insertAxes(call.rank() == 3 ? 2 : 1)
        .then(&GraphBuilder::broadcastable, shape)
        .insertAxes(side);
  };
  Shape paired(shape);
  paired.insert(paired.begin() + side, 2);
  Formula own = x.slice(3, 0, rotated).reshape(paired);
  Formula sign = (positions(call.graph, 2, 4 - side) * 2 - 1).to(call.dtype());
  Formula turned = own * angles(1) + own.reversed(side) * sign * angles(2);
  shape.back() = rotated;
  SmallVector<Formula> parts{turned.reshape(shape)};
  if (given != 0)
    parts.push_back(x.slice(3, rotated, size - rotated));
  return Formula::concat(parts, 3).reshape(call.shape());
}

} // namespace

std::vector<Operator> attentionOperators() {
  std::vector<AttributeRule> attributes{{"is_causal", Attribute::Int},
                                        {"q_num_heads", Attribute::Int},
                                        {"kv_num_heads", Attribute::Int},
                                        {"scale", Attribute::Float},
                                        {"softcap", Attribute::Float},
                                        {"qk_matmul_output_mode", Attribute::Int},
                                        elementType("softmax_precision"),
                                        since(25, {"left_window_size", Attribute::Int}),
                                        since(25, {"right_window_size", Attribute::Int})};
  return {
      only(isFloat, {"Attention", 23, {3, 6}, importAttention, attributes, {1, 4}}),
      only(isFloat, {"Attention", 24, {3, 7}, importAttention, attributes, {1, 4}}),
      only(isFloat, {"ai.onnx.preview.FlexAttention",
                     1,
                     3,
                     importFlexAttention,
                     {{"scale", Attribute::Float},
                      {"score_mod", Attribute::Subgraph},
                      {"prob_mod", Attribute::Subgraph},
                      elementType("softmax_precision")}}),
      only(isFloat, {"RotaryEmbedding",
                     23,
                     {3, 4},
                     importRotaryEmbedding,
                     {{"interleaved", Attribute::Int},
                      {"num_heads", Attribute::Int},
                      {"rotary_embedding_dim", Attribute::Int}}}),
  };
}

} // namespace tw::onnx
