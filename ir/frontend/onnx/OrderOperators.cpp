// Operators that run along an axis in order, or put it in order.

#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/builder/Indexing.h"
#include "ir/frontend/onnx/Operator.h"

namespace tw::onnx {
namespace {

template <Fn fn>
Expected<Value> importCumulative(const Call &call) {
  Expr given = TW_TRY(demandInteger(call.graph, call.input(1), "the axis"));
  int64_t axis = TW_TRY(checkAxis(TW_TRY(demandSize(given)), call.rank()));
  auto directed = [&](const Formula &x) { return call.flag("reverse") ? x.reversed(axis) : x; };
  return directed(
      directed(call.operand(0)).then(&GraphBuilder::scan, fn, axis, call.flag("exclusive")));
}

/// A running sum of exponentials would overflow or vanish, so each step rescales.
Expected<Value> importLogCumSumExp(const Call &call) {
  int64_t axis = TW_TRY(call.axis());
  Shape shape(call.shape());
  Expr steps = std::exchange(shape[axis], 1);
  DType dtype = call.dtype();
  Value nothing = TW_TRY(filled(call.graph, realTypeFor(dtype), -infinity, shape));
  auto step = [&](const Expr &counter, ArrayRef<Value> carried) -> Expected<GraphBuilder::Step> {
    Formula total(call.graph, carried.front());
    Formula x = call.operand(0).slice(axis, counter, 1).real();
    // Subtracting two equal infinities would give NaN.
    Formula gap = select(total == x, 0, abs(total - x));
    Formula next = max(total, x) + Formula::map(Fn::Log1p, {exp(-gap)});
    return GraphBuilder::Step{{TW_TRY(next)}, {TW_TRY(next.to(dtype))}};
  };
  return Formula(call.graph, TW_TRY(call.graph.loop(steps, nothing, step)).back())
      .swapAxes(0, axis + 1)
      .dropAxes(0);
}

/// The results are always sorted, which `sorted = 0` allows too.
Expected<Results> importTopK(const Call &call) {
  int64_t axis = call.integer("axis", -1);
  Expr count =
      call.input(1) ? TW_TRY(demandInteger(call.graph, call.input(1), "k")) : call.integer("k");
  Value indices = TW_TRY(call.graph.sort(call.input(0), axis, TW_TRY(call.graph.asSize(count)),
                                         call.flag("largest", true)));
  return Results({TW_TRY(takeAlongAxis(call.graph, call.input(0), indices, axis)), indices});
}

} // namespace

std::vector<Operator> orderOperators() {
  AttributeRule axis{"axis", Attribute::Int};
  AttributeRule largest = since(11, {"largest", Attribute::Int});
  AttributeRule sorted = since(11, {"sorted", Attribute::Int});
  std::vector<AttributeRule> directions{{"exclusive", Attribute::Int}, {"reverse", Attribute::Int}};
  return {
      {"CumSum", 11, 2, importCumulative<Fn::Add>, directions},
      {"CumProd", 26, 2, importCumulative<Fn::Mul>, directions},
      only(isFloat, {"LogCumSumExp", 29, 1, importLogCumSumExp, {axis}}),
      {"TopK", firstOpset, 1, importTopK, {axis, required({"k", Attribute::Int})}, 2},
      {"TopK", 10, 2, importTopK, {axis, largest, sorted}, 2},
  };
}

} // namespace tw::onnx
