// The layers of state-space models, which take a state from one call to the next.

#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/builder/Taps.h"
#include "ir/frontend/onnx/Operator.h"

namespace tw::onnx {
namespace {

/// Input `number`, or zeros if it is left out.
Formula pastState(const Call &call, size_t number, ArrayRef<Expr> shape) {
  if (call.input(number))
    return shaped(call.graph, call.input(number), shape, "the past state");
  return filled(call.graph, call.dtype(), 0, shape);
}

Expected<Results> importCausalConvWithState(const Call &call) {
  GraphBuilder &graph = call.graph;
  TW_TRY(checkRank(call.input(0), 3, "the input"));
  TW_TRY(checkRank(call.input(1), 3, "the weights"));
  ArrayRef<Expr> shape = call.shape();
  const Expr &taps = shapeOf(call.input(1))[2];
  int64_t dilation = call.integer("dilation", 1);
  if (dilation < 1 || dilation > std::numeric_limits<int32_t>::max() ||
      !graph.assume().atMost(1, taps))
    return invalid("cannot convolve with {} taps that are {} apart", taps.str(), dilation);

  Expr history = (taps - 1) * dilation;
  Formula samples =
      Formula::concat({pastState(call, 3, {shape[0], shape[1], history}), call.operand(0)}, 2);
  Formula weights = shaped(graph, call.input(1), {shape[1], 1, taps}, "the weights").real();
  Taps window{positions(graph, taps, 3) * dilation + positions(graph, shape[2]),
              weights.transpose({2, 0, 1}).insertAxes(1)};
  Formula result =
      foldTaps(Fn::Add, window, [&](ArrayRef<Formula> at) { return samples.pick(2, at).real(); });
  if (call.input(2))
    result = result + shaped(graph, call.input(2), shape[1], "the bias").real().insertAxes(1);
  if (call.text("activation", "none") != "none")
    result = result * sigmoid(result);
  return Results({TW_TRY(result.to(call.dtype())), TW_TRY(samples.slice(2, shape[2], history))});
}

enum LinearInput : uint8_t { Query, Key, Values, PastState, Decay, Beta };

/// Input `number`, which is `[batch, length, heads * size]`, as `[batch, length, heads, size]`.
Formula headsOf(const Call &call, LinearInput number, int64_t heads, StringRef role) {
  TW_TRY(checkRank(call.input(number), 3, role));
  Shape shape(shapeOf(call.input(Query)).take_front(2));
  shape.push_back(shapeOf(call.input(number))[2]);
  Expr size = TW_TRY(divideEvenly(call.graph, shape[2], heads, "heads"));
  return shaped(call.graph, call.input(number), shape, role)
      .real()
      .reshape({shape[0], shape[1], heads, size});
}

Expected<Results> importLinearAttention(const Call &call) {
  GraphBuilder &graph = call.graph;
  StringRef rule = call.text("update_rule", "gated_delta");
  if (rule.starts_with("gated") == !call.input(Decay) ||
      rule.ends_with("delta") == !call.input(Beta))
    return invalid("needs a decay only for a gated rule and a beta only for a delta rule, and the "
                   "rule is \"{}\"",
                   rule);
  int64_t queryHeads = call.integer("q_num_heads");
  int64_t keyHeads = call.integer("kv_num_heads");
  int64_t heads = call.integer("v_num_heads") != 0 ? call.integer("v_num_heads") : keyHeads;
  int64_t resultHeads = std::max(queryHeads, heads);
  if (std::min({queryHeads, keyHeads, heads}) < 1 || heads % keyHeads != 0 ||
      queryHeads % keyHeads != 0 || std::min(queryHeads, heads) != keyHeads)
    return invalid("cannot match {} heads of queries, {} of keys and {} of values", queryHeads,
                   keyHeads, heads);

  // The state is `[batch, heads, key size, value size]`. Each of these has the length as its second
  // axis, and otherwise broadcasts to it.
  TW_TRY(checkRank(call.input(Query), 3, "the query"));
  Formula keys = headsOf(call, Key, keyHeads, "the key").repeat(2, heads / keyHeads).insertAxes(4);
  Formula values = headsOf(call, Values, heads, "the value").insertAxes(3);
  ArrayRef<Expr> shape = shapeOf(TW_TRY(keys));
  Expr valueSize = shapeOf(TW_TRY(values)).back();
  std::optional<Formula> decays;
  std::optional<Formula> rates;
  if (call.input(Decay))
    decays = exp(headsOf(call, Decay, heads, "the decay")).insertAxes(4);
  if (call.input(Beta))
    rates = headsOf(call, Beta, 1, "beta").transpose({0, 1, 3, 2}).insertAxes(4);
  Formula queries = headsOf(call, Query, queryHeads, "the query")
                        .repeat(2, resultHeads / queryHeads)
                        .reshape({shape[0], shape[1], heads, resultHeads / heads, shape[3]});

  bool keepsStates = call.node.outputs.size() > 2 && !call.node.outputs[2].empty();
  auto advance = [&](const Expr &step, ArrayRef<Value> carried) -> Expected<GraphBuilder::Step> {
    auto now = [&](const Formula &sequence) { return sequence.at(1, step); };
    Formula state(graph, carried.front());
    if (decays)
      state = state * now(*decays);
    Formula update = rates ? now(*rates) * (now(values) - (state * now(keys)).sum(2)) : now(values);
    state = state + now(keys) * update;
    GraphBuilder::Step result{{TW_TRY(state)}, {TW_TRY(now(queries).times(state))}};
    if (keepsStates)
      result.stacked.push_back(TW_TRY(state));
    return result;
  };
  Value initial = TW_TRY(pastState(call, PastState, {shape[0], heads, shape[3], valueSize}));
  SmallVector<Value> ends =
      TW_TRY(graph.loop(shape[1], TW_TRY(Formula(graph, initial).real()), advance));

  Formula result = Formula(graph, ends[1]).transpose({1, 0, 2, 3, 4});
  Formula keySize(graph, graph.iota(dtypeOf(ends[1]), shape[3], {}));
  double scale = call.real("scale", 0);
  result = scale != 0 ? result * scale : result / sqrt(keySize);
  Results results({TW_TRY(result.reshape({shape[0], shape[1], resultHeads * valueSize})
                              .to(dtypeOf(call.input(Query)))),
                   TW_TRY(graph.cast(ends[0], dtypeOf(initial))), Value()});
  if (keepsStates)
    results.back() =
        TW_TRY(Formula(graph, ends[2]).transpose({1, 0, 2, 3, 4}).to(dtypeOf(initial)));
  return results;
}

} // namespace

std::vector<Operator> stateOperators() {
  return {
      only(isFloat,
           {"CausalConvWithState",
            27,
            {2, 4},
            importCausalConvWithState,
            {{"dilation", Attribute::Int}, choice("activation", {"none", "silu", "swish"})},
            2}),
      only(isFloat, {"LinearAttention",
                     27,
                     {3, 6},
                     importLinearAttention,
                     {required({"q_num_heads", Attribute::Int}),
                      required({"kv_num_heads", Attribute::Int}),
                      {"v_num_heads", Attribute::Int},
                      {"scale", Attribute::Float},
                      {"chunk_size", Attribute::Int},
                      choice("update_rule", {"linear", "gated", "delta", "gated_delta"})},
                     {2, 3}}),
  };
}

} // namespace tw::onnx
