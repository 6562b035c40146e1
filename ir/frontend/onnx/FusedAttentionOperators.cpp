// ONNX Runtime's Attention, MultiHeadAttention and RotaryEmbedding.

#include "ir/frontend/builder/Attention.h"
#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/builder/Indexing.h"
#include "ir/frontend/builder/Layers.h"
#include "ir/frontend/onnx/Domains.h"
#include "ir/frontend/onnx/FusedAttention.h"
#include "ir/frontend/onnx/StandardForms.h"

namespace tw::onnx {

Formula scaledScores(const Call &call, const Formula &queries, const Formula &keys) {
  double scale = call.real("scale", 0);
  return scoresOf(scale == 0 ? queries.then(scaleByHeadSize) : queries * scale, keys);
}

Formula rotated(const Call &call, const Formula &x, int64_t heads, const Rotation &rotation) {
  return importAs(
      call, "RotaryEmbedding", lastOpset,
      {x, call.operand(rotation.tables), call.operand(rotation.tables + 1), rotation.positions},
      {integerAttribute("num_heads", heads),
       integerAttribute("rotary_embedding_dim", rotation.count),
       integerAttribute("interleaved", rotation.isInterleaved ? 1 : 0)});
}

namespace {

//===------------------------------------------------------------------------------------------===//
// Attention
//===------------------------------------------------------------------------------------------===//

/// Each is `[batch, heads, length, size]`.
struct Heads {
  Formula queries, keys, values;
};

/// Whether each key is seen, in a shape that broadcasts to the scores.
Formula keysSeen(GraphBuilder &graph, Value given, const ScoreMasks &masks, const Expr &batch) {
  if (!isInteger(dtypeOf(given)))
    return invalid("needs integers as its mask, not {}", typeOf(given).str());
  Formula mask = Formula(graph, given).to(DType::I64);
  ArrayRef<Expr> shape = shapeOf(given);
  if (shape.size() == 2)
    return mask.insertAxes({1, 2}) > 0;
  if (shape.size() == 3)
    return mask.insertAxes(1) > 0;
  if (shape.size() != 1)
    return invalid("is not supported with the mask {}", typeOf(given).str());

  // A vector holds where each sequence ends. That may be followed by where each starts, or by
  // running totals, which say nothing new.
  auto bounds = [&](const Expr &first) {
    return mask.slice(0, first, batch).insertAxes({1, 2, 3});
  };
  Formula key = masks.keyPositions();
  Assumptions &assume = graph.assume();
  bool hasStarts = shape[0] == 2 * batch;
  if (!hasStarts && (shape[0] == 3 * batch + 2 || assume.equal(shape[0], batch)))
    return key < bounds(0);
  if (!hasStarts)
    return invalid("cannot mask a batch of {} with {}", batch.str(), typeOf(given).str());
  return (key < bounds(0)) & (key >= bounds(batch));
}

struct Attended {
  /// `[batch, length, heads * size]`
  Value result;
  /// What the softmax is taken of.
  Value logits;
};

/// `past` counts the keys before the first query. `mask` and `bias` may be null.
Expected<Attended> attend(const Call &call, const Heads &heads, const Expr &past, Value mask,
                          Value bias) {
  GraphBuilder &graph = call.graph;
  Formula scores = scaledScores(call, heads.queries, heads.keys);
  TensorType type = typeOf(TW_TRY(scores));
  ArrayRef<Expr> shape = type.getShape();
  ScoreMasks masks(graph, type);
  if (bias) {
    TW_TRY(checkRank(bias, 4, "the attention bias"));
    masks.add(Formula(graph, bias).to(type.getDtype()));
  }
  if (mask) {
    // The penalty is finite, so a query whose keys are all masked attends to all of them. It stays
    // finite in 16 bits, where files made for 32 would overflow.
    constexpr double lowestHalf = -65504;
    double penalty = call.real("mask_filter_value", -10000);
    if (type.getDtype() == DType::F16)
      penalty = std::max(penalty, lowestHalf);
    masks.add(
        select(keysSeen(graph, mask, masks, shape[0]), graph.scalar(type.getDtype(), 0), penalty));
  }
  // A single query sees every key, even where the keys are those of another sequence.
  if (call.flag("unidirectional") && shape[2] != 1) {
    if (!graph.assume().equal(shape[3], past + shape[2]))
      return invalid("needs as many new keys as queries, since it is unidirectional");
    masks.hideUnless(masks.keyPositions() <= masks.queryPositions() + past, /*mayHideRows=*/false);
  }
  Formula logits = masks.addTo(scores);
  Formula result = weigh(logits.then(softmax, ArrayRef<int64_t>(-1)), heads.values);
  return Attended{TW_TRY(joinHeads(result)), TW_TRY(logits)};
}

/// The last axis of `x` as queries, keys and values, which have these `widths`.
Expected<Heads> splitThree(const Call &call, const Formula &x, ArrayRef<Expr> widths) {
  SmallVector<Value> parts = TW_TRY(split(call.graph, TW_TRY(x), -1, widths));
  auto heads = [&](Value part) {
    return Formula(call.graph, splitHeads(call.graph, part, call.integer("num_heads")));
  };
  return Heads{heads(parts[0]), heads(parts[1]), heads(parts[2])};
}

Expected<Results> importAttention(const Call &call) {
  enum : uint8_t { Input, Weights, Bias, Mask, Past, ScoreBias, PastLength };
  GraphBuilder &graph = call.graph;
  if (call.input(PastLength))
    return invalid("is not supported with past_sequence_length, which is for a shared buffer");
  TW_TRY(checkRank(call.input(Input), 3, "the input"));
  TW_TRY(checkRank(call.input(Weights), 2, "the weights"));
  const Expr &width = shapeOf(call.input(Weights))[1];
  Formula projected = call.operand(Input).times(call.operand(Weights));
  if (call.input(Bias))
    projected = projected + shaped(graph, call.input(Bias), width, "the bias");
  Shape widths = llvm::to_vector_of<Expr, 4>(call.integers("qkv_hidden_sizes"));
  if (widths.empty())
    widths.assign(3, TW_TRY(divideEvenly(graph, width, 3, "projections")));
  if (widths.size() != 3)
    return invalid("needs 3 numbers as qkv_hidden_sizes, not {}", widths.size());
  Heads heads = TW_TRY(splitThree(call, projected, widths));

  Value present;
  Expr past = 0;
  if (call.input(Past) || hasOutput(call, 1))
    present = TW_TRY(Formula::concat({heads.keys.insertAxes(0), heads.values.insertAxes(0)}, 0));
  if (call.input(Past)) {
    Formula both = Formula::concat({call.operand(Past), Formula(graph, present)}, 3);
    present = TW_TRY(both);
    past = shapeOf(call.input(Past))[3];
    heads = {heads.queries, both.at(0, 0), both.at(0, 1)};
  }
  return Results(
      {TW_TRY(attend(call, heads, past, call.input(Mask), call.input(ScoreBias))).result, present});
}

enum MultiHeadInput : uint8_t {
  Query,
  Key,
  Values,
  Bias,
  Mask,
  ScoreBias,
  PastKey,
  PastValues,
  PastLength,
  BeamOrder
};

/// The queries, keys and values, from whichever of its layouts the node has them in.
Expected<Heads> givenHeads(const Call &call) {
  auto whole = [&](size_t number, int64_t role) -> Formula {
    TW_TRY(checkGiven(call, number));
    // A packed input is `[batch, length, heads, roles, size]`.
    if (shapeOf(call.input(number)).size() != 5)
      return call.operand(number);
    return joinHeads(call.operand(number)
                         .then(take, TW_TRY(call.graph.iota(DType::I64, role, {})), 3)
                         .swapAxes(1, 2));
  };
  auto isPacked = [&](size_t number) {
    return call.input(number) && shapeOf(call.input(number)).size() == 5;
  };
  size_t keys = isPacked(Query) ? Query : Key;
  size_t values = isPacked(keys) ? keys : size_t{Values};
  if ((keys != Key && call.input(Key)) || (values != Values && call.input(Values)))
    return invalid("has keys or values both in a packed input and in one of their own");
  int64_t keyRole = keys == Query ? 1 : 0;
  SmallVector<Formula> parts{whole(Query, 0), whole(keys, keyRole), whole(values, keyRole + 1)};

  int64_t count = call.integer("num_heads");
  Shape widths;
  for (Value part : TW_TRY(valuesOf(parts))) {
    TW_TRY(checkRankAtLeast(part, 3, "an input"));
    widths.push_back(shapeOf(part).back() * (shapeOf(part).size() == 4 ? shapeOf(part)[1] : 1));
  }
  SmallVector<Value> biases(3);
  if (call.input(Bias)) {
    TW_TRY(checkRank(call.input(Bias), 1, "the bias"));
    biases = TW_TRY(split(call.graph, call.input(Bias), 0, widths));
  }
  // Keys and values that are split into heads come from a cache, and have their bias already.
  for (auto [part, bias] : llvm::zip_equal(parts, biases))
    if (shapeOf(TW_TRY(part)).size() != 4)
      part = (bias ? part + bias : part).then(splitHeads, count);
  return Heads{parts[0], parts[1], parts[2]};
}

Expected<Results> importMultiHeadAttention(const Call &call) {
  if (call.input(PastLength) || call.input(BeamOrder))
    return invalid("is not supported with past_sequence_length or cache_indirection, which are for "
                   "a shared buffer; export with a cache that grows");
  if (!call.input(PastKey) != !call.input(PastValues))
    return invalid("needs both past_key and past_value, or neither");
  Heads heads = TW_TRY(givenHeads(call));
  Expr past = 0;
  if (call.input(PastKey)) {
    heads.keys = Formula::concat({call.operand(PastKey), heads.keys}, 2);
    heads.values = Formula::concat({call.operand(PastValues), heads.values}, 2);
    TW_TRY(heads.keys);
    past = shapeOf(call.input(PastKey))[2];
  }
  Attended attended = TW_TRY(attend(call, heads, past, call.input(Mask), call.input(ScoreBias)));
  return Results({attended.result, TW_TRY(heads.keys), TW_TRY(heads.values), attended.logits});
}

/// MultiHeadAttention for one query, with its inputs in another order.
Expected<Results> importDecoderAttention(const Call &call) {
  if (call.input(5) || call.input(6))
    return invalid("is not supported with a past, whose keys it stores in a layout of its own; "
                   "export with MultiHeadAttention");
  // Inputs 7 to 9 only say how to read the past.
  Call reordered = call;
  reordered.inputs = {call.input(0),  call.input(1), call.input(2),
                      call.input(10), call.input(3), call.input(4)};
  return importMultiHeadAttention(reordered);
}

//===------------------------------------------------------------------------------------------===//
// Rotary embeddings
//===------------------------------------------------------------------------------------------===//

Formula importRotaryEmbedding(const Call &call) {
  TW_TRY(checkRankAtLeast(call.input(0), 3, "the input"));
  TW_TRY(checkRank(call.input(2), 2, "a cache"));
  int64_t count = call.integer("rotary_embedding_dim");
  int64_t heads = call.integer("num_heads");
  if (call.rank() == 3 && heads == 0) {
    if (count != 0)
      return invalid("needs num_heads beside rotary_embedding_dim");
    int64_t size = 2 * TW_TRY(demandSize(shapeOf(call.input(2))[1]));
    heads = TW_TRY(demandSize(TW_TRY(divideEvenly(call.graph, call.shape()[2], size, "heads"))));
  }
  // A single number is the position of the first token.
  Formula ids = call.operand(1).to(DType::I64);
  if (shapeOf(call.input(1)).size() < 2)
    ids = ids.reshape({1, 1}) + positions(call.graph, call.shape()[call.rank() - 2]);
  return rotated(call, call.operand(0), heads, {2, ids, count, call.flag("interleaved")});
}

} // namespace

std::vector<Operator> fusedAttentionOperators() {
  auto rules = [](ArrayRef<AttributeRule> others) {
    std::vector<AttributeRule> all{required({"num_heads", Attribute::Int}),
                                   {"scale", Attribute::Float},
                                   {"mask_filter_value", Attribute::Float}};
    llvm::append_range(all, others);
    return all;
  };
  AttributeRule unidirectional = integerChoice("unidirectional", {0, 1});
  AttributeRule sharing = integerChoice("past_present_share_buffer", {0});
  AttributeRule rotatedCount{"rotary_embedding_dim", Attribute::Int};
  // ONNX Runtime reads the scale of a rotation and never applies it, so its meaning is unknown.
  AttributeRule unscaled{
      .name = "scale", .kind = Attribute::Float, .refuse = [](const Attribute &scale) {
        return scale.real == 1 ? std::nullopt : std::optional(fmt::format("{}", scale.real));
      }};
  std::vector<Operator> rows{
      {"com.microsoft.Attention",
       1,
       {2, 7},
       importAttention,
       rules({unidirectional,
              sharing,
              integerChoice("do_rotary", {0}),
              rotatedCount,
              {"qkv_hidden_sizes", Attribute::Ints}}),
       {1, 2}},
      {"com.microsoft.MultiHeadAttention",
       1,
       {1, 10},
       importMultiHeadAttention,
       rules(unidirectional),
       {1, 4}},
      // Without a past there is no buffer to share. "output_qk" repeats that the output is there.
      {"com.microsoft.DecoderMaskedMultiHeadAttention",
       1,
       {3, 11},
       importDecoderAttention,
       rules({{"past_present_share_buffer", Attribute::Int}, {"output_qk", Attribute::Int}}),
       {1, 4}},
      {"com.microsoft.RotaryEmbedding",
       1,
       4,
       importRotaryEmbedding,
       {{"interleaved", Attribute::Int},
        {"num_heads", Attribute::Int},
        rotatedCount,
        integerChoice("is_packed_batching", {0}),
        unscaled}},
  };
  for (Operator &row : rows)
    row = only(isFloat, row);
  return rows;
}

} // namespace tw::onnx
