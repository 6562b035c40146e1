// ONNX Runtime's GroupQueryAttention. Each sequence of the batch has its own length, and keeps its
// keys at the front of the cache, so the new keys go to a position that is data.

#include "ir/frontend/builder/Attention.h"
#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/builder/Layers.h"
#include "ir/frontend/builder/Normalization.h"
#include "ir/frontend/onnx/Domains.h"
#include "ir/frontend/onnx/FusedAttention.h"
#include "ir/frontend/onnx/StandardForms.h"

namespace tw::onnx {
namespace {

enum Input : uint8_t {
  Query,
  Key,
  Values,
  PastKey,
  PastValues,
  LastPositions,
  TotalLength,
  Cosines,
  Sines,
  Positions,
  ScoreBias,
  Sinks,
  KeyScale,
  ValueScale,
  QueryNorm,
  KeyNorm,
  QueryCounts
};

/// Where the tokens of a step lie in the cache.
struct Layout {
  /// The longest sequence, and the rows of the new cache. The old cache may have had room to spare.
  Expr total, capacity;
  /// The tokens of each sequence before and after the step, as `[batch, 1]`.
  Formula before, after;
};

Expected<Layout> layoutOf(const Call &call) {
  GraphBuilder &graph = call.graph;
  Expr total = TW_TRY(demandInteger(graph, call.input(TotalLength), "total_sequence_length"));
  total = TW_TRY(graph.asSize(total));
  Expr past = 0;
  if (call.input(PastKey)) {
    TW_TRY(checkRank(call.input(PastKey), 4, "past_key"));
    past = shapeOf(call.input(PastKey))[2];
  }
  Expr capacity = max(total, past);
  const Expr &length = call.shape()[1];
  if (!graph.assume().atMost(length, total))
    return invalid("needs a total_sequence_length of at least {}, not {}", length.str(),
                   total.str());
  auto perSequence = [&](Input number) {
    return call.operand(number).to(DType::I64).reshape({call.shape()[0], 1});
  };
  // A sequence that is shorter than the step is a prompt with padding behind it.
  Formula after = checkedIndex(graph, perSequence(LastPositions), capacity) + 1;
  Formula added = call.input(QueryCounts)
                      ? checkedIndex(graph, perSequence(QueryCounts), length + 1)
                      : min(after, length);
  // A GPU goes on after a check has failed, and must then not write over the cache's tokens.
  Formula before = checkedIndex(graph, after - added, past + 1);
  Formula isSound = (before + added) == (perSequence(LastPositions) + 1);
  return Layout{total, capacity, select(isSound, before, past), after};
}

/// The queries, the keys and the values, each as `[batch, length, heads * size]`.
Expected<SmallVector<Formula>> projections(const Call &call) {
  if (!call.input(Key) != !call.input(Values))
    return invalid("needs both key and value, or neither");
  if (call.input(Key))
    return SmallVector<Formula>{call.operand(Query), call.operand(Key), call.operand(Values)};
  int64_t heads = call.integer("num_heads");
  int64_t shared = call.integer("kv_num_heads");
  if (std::min(heads, shared) < 1 || std::max(heads, shared) >= beyondAnySize)
    return invalid("cannot have {} heads of queries and {} of keys", heads, shared);
  Expr size = TW_TRY(divideEvenly(call.graph, call.shape()[2], heads + 2 * shared, "heads"));
  auto part = [&](int64_t first, int64_t count) {
    return call.operand(Query).slice(2, first * size, count * size);
  };
  return SmallVector<Formula>{part(0, heads), part(heads, shared), part(heads + shared, shared)};
}

/// `[batch, length]`: the position by which each token is rotated.
Formula rotaryPositions(const Call &call, const Layout &layout) {
  const Expr &length = call.shape()[1];
  Formula step = positions(call.graph, length);
  if (!call.input(Positions))
    return layout.before + step;
  TW_TRY(checkRank(call.input(Positions), 2, "the positions"));
  Formula given = call.operand(Positions).to(DType::I64);
  given = given.then(&GraphBuilder::broadcastable, call.shape().take_front(2));
  if (call.input(QueryCounts))
    return given;
  // The specification has a first prompt count on from its very first position.
  Formula isFirst = Formula(call.graph, call.graph.iota(DType::I64, layout.total, {})) == length;
  return select(isFirst, given.at(0, 0).at(0, 0) + step, given);
}

/// The queries or the keys as heads, after their norm and their rotation.
Formula prepared(const Call &call, Formula x, StringRef headCount, Input norm, StringRef epsilon,
                 const Layout &layout) {
  int64_t heads = call.integer(headCount);
  if (call.input(norm)) {
    double amount = call.real(epsilon, call.real("qk_norm_epsilon", 1e-6F));
    x = joinHeads(
        x.then(splitHeads, heads).then(rmsNorm, call.input(norm), ArrayRef<int64_t>(-1), amount));
  }
  if (call.flag("do_rotary")) {
    TW_TRY(checkGiven(call, {Cosines, Sines}));
    TW_TRY(checkRank(call.input(Cosines), 2, "a cache"));
    int64_t count = 2 * TW_TRY(demandSize(shapeOf(call.input(Cosines))[1]));
    bool isWhole = shapeOf(TW_TRY(x)).back() == Expr(count) * heads;
    x = rotated(call, x, heads,
                {Cosines, rotaryPositions(call, layout), isWhole ? 0 : count,
                 call.flag("rotary_interleaved")});
  }
  return x.then(splitHeads, heads);
}

/// `x` with zeros behind it, up to `size` along `axis` of its four.
Formula extended(GraphBuilder &graph, const Formula &x, int64_t axis, const Expr &size) {
  Shape after(4, 0);
  after[axis] = size - shapeOf(TW_TRY(x))[axis];
  return x.then(&GraphBuilder::pad, graph.scalar(dtypeOf(TW_TRY(x)), 0), Shape(4, 0), after);
}

/// The tokens of the old cache, then the `added` ones, then zeros. What a cache holds beyond its
/// tokens is not copied, since a NaN there would reach the result even with a weight of zero.
Formula updatedCache(const Call &call, Input past, const Formula &added, const Layout &layout) {
  GraphBuilder &graph = call.graph;
  Shape shape(shapeOf(TW_TRY(added)));
  const Expr &length = call.shape()[1];
  shape[0] = call.shape()[0];
  shape[2] = length;
  Formula fresh = shaped(graph, TW_TRY(added), shape, "the heads of the keys and the values");
  Formula before = layout.before.insertAxes({2, 3});
  shape[2] = call.input(past) ? shapeOf(call.input(PastKey))[2] : 0;
  Formula old = call.input(past) ? shaped(graph, call.input(past), shape, "the past")
                                 : filled(graph, dtypeOf(TW_TRY(fresh)), 0, shape);
  old = select(positions(graph, shape[2], 1) < before, old, 0);
  // The padding behind a sequence of few queries may reach beyond the cache.
  Expr rows = layout.capacity + (call.input(QueryCounts) ? length : 0);
  return extended(graph, old, 2, rows)
      .then(&GraphBuilder::overwrite, TW_TRY(fresh), TW_TRY(before), 2)
      .slice(2, 0, layout.capacity);
}

Formula logitsOf(const Call &call, const Formula &queries, const Formula &keys,
                 const Layout &layout) {
  GraphBuilder &graph = call.graph;
  Formula scores = softCapped(scaledScores(call, queries, keys), call.real("softcap", 0));
  TensorType type = typeOf(TW_TRY(scores));
  ScoreMasks masks(graph, type);
  if (call.input(ScoreBias)) {
    TW_TRY(checkRank(call.input(ScoreBias), 4, "the attention bias"));
    if (!graph.assume().atMost(layout.total, shapeOf(call.input(ScoreBias))[3]))
      return invalid("needs an attention bias for {} keys, not {}", layout.total.str(),
                     typeOf(call.input(ScoreBias)).str());
    masks.add(extended(graph, call.operand(ScoreBias), 3, type.getShape()[3]));
  }
  // Padding sees what the last token does, so that no query is left without a key.
  Formula last = layout.after.insertAxes({2, 3}) - 1;
  if (call.flag("causal", true))
    last = min(layout.before.insertAxes({2, 3}) + masks.queryPositions(), last);
  masks.hideUnless(masks.keyPositions() <= last, /*mayHideRows=*/false);
  if (int64_t window = call.integer("local_window_size", -1); window != -1) {
    if (window < 1 || !call.flag("causal", true))
      return invalid("needs -1 as local_window_size, or a positive one and a causal mask");
    masks.hideUnless(masks.keyPositions() > last - saturate(window), /*mayHideRows=*/false);
  }
  return masks.addTo(scores);
}

/// A sink is a logit that takes a share of the softmax and adds nothing to the result. It is
/// written as one more key, whose value is zero, so that attention keeps the form that fuses.
Formula attend(const Call &call, const Formula &queries, Formula keys, Formula values,
               const Layout &layout) {
  GraphBuilder &graph = call.graph;
  bool hasSinks = call.input(Sinks) || call.integer("smooth_softmax") == 1;
  if (hasSinks) {
    keys = extended(graph, keys, 2, layout.capacity + 1);
    values = extended(graph, values, 2, layout.capacity + 1);
  }
  Formula logits = logitsOf(call, queries, keys, layout);
  if (hasSinks) {
    Formula sinks = call.input(Sinks)
                        ? perChannel(graph, TW_TRY(logits), call.input(Sinks), "head_sink")
                        : filled(graph, call.dtype(), 0);
    logits = select(positions(graph, layout.capacity + 1) < layout.capacity, logits,
                    sinks.to(call.dtype()));
  }
  return joinHeads(weigh(logits.then(softmax, ArrayRef<int64_t>(-1)), values));
}

Expected<Results> importGroupQueryAttention(const Call &call) {
  TW_TRY(checkRank(call.input(Query), 3, "the queries"));
  if (call.input(KeyScale) || call.input(ValueScale))
    return invalid("is not supported with a quantised cache");
  if (!call.input(PastKey) != !call.input(PastValues))
    return invalid("needs both past_key and past_value, or neither");
  if (hasOutput(call, 3))
    return invalid("is not supported with the output \"output_qk\"");
  Layout layout = TW_TRY(layoutOf(call));
  SmallVector<Formula> given = TW_TRY(projections(call));
  Formula queries = prepared(call, given[0], "num_heads", QueryNorm, "q_norm_epsilon", layout);
  Formula keys = prepared(call, given[1], "kv_num_heads", KeyNorm, "k_norm_epsilon", layout);
  keys = updatedCache(call, PastKey, keys, layout);
  Formula values = updatedCache(call, PastValues,
                                given[2].then(splitHeads, call.integer("kv_num_heads")), layout);
  return Results(
      {TW_TRY(attend(call, queries, keys, values, layout)), TW_TRY(keys), TW_TRY(values), Value()});
}

} // namespace

std::vector<Operator> groupQueryOperators() {
  return {only(isFloat, {"com.microsoft.GroupQueryAttention",
                         1,
                         {7, 17, {Key, Values, PastKey, PastValues}},
                         importGroupQueryAttention,
                         {required({"num_heads", Attribute::Int}),
                          required({"kv_num_heads", Attribute::Int}),
                          {"scale", Attribute::Float},
                          {"softcap", Attribute::Float},
                          {"local_window_size", Attribute::Int},
                          integerChoice("causal", {0, 1}),
                          integerChoice("do_rotary", {0, 1}),
                          integerChoice("rotary_interleaved", {0, 1}),
                          integerChoice("smooth_softmax", {-1, 0, 1}),
                          {"qk_norm_epsilon", Attribute::Float},
                          {"q_norm_epsilon", Attribute::Float},
                          {"k_norm_epsilon", Attribute::Float},
                          integerChoice("qk_output", {0}),
                          integerChoice("sliding_window_cache", {0}),
                          integerChoice("kv_cache_bit_width", {0}),
                          choice("k_quant_type", {"NONE"}),
                          choice("v_quant_type", {"NONE"})},
                         {1, 4}})};
}

} // namespace tw::onnx
