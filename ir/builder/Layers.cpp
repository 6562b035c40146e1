// Layers as maps and reductions.

#include "ir/builder/Layers.h"

#include <numbers>

namespace tw {

static Error checkFloat(Value input) {
  if (isFloat(dtypeOf(input)))
    return Error::success();
  return invalid("is not defined on {}", nameOf(dtypeOf(input)));
}

/// A 16-bit float as f32. It could hold neither a layer's sums nor its constants.
static Expected<Value> widened(GraphBuilder &graph, Value value) {
  return graph.cast(value, arithmeticTypeOf(dtypeOf(value)));
}

Expected<Value> mean(GraphBuilder &graph, Value input, ArrayRef<int64_t> axes) {
  if (isHalf(dtypeOf(input)))
    return graph.cast(TW_TRY(mean(graph, TW_TRY(widened(graph, input)), axes)), dtypeOf(input));
  Value sum = TW_TRY(graph.reduce(Fn::Add, input, axes));
  Expr count = 1;
  for (int64_t axis : TW_TRY(checkAxes(axes, typeOf(input).getRank())))
    count *= shapeOf(input)[axis];
  DType dtype = dtypeOf(input);
  Value divisor = count.asConstant() && isFloat(dtype)
                      ? graph.scalar(dtype, static_cast<double>(count.constantTerm()))
                      : TW_TRY(graph.iota(dtype, count, {}));
  return graph.map(Fn::Div, {sum, divisor});
}

/// `input` less its maximum, so that its exponential cannot overflow.
static Expected<Value> belowZero(GraphBuilder &graph, Value input, ArrayRef<int64_t> axes) {
  TW_TRY(checkFloat(input));
  input = TW_TRY(widened(graph, input));
  Value highest = TW_TRY(graph.reduce(Fn::Max, input, axes));
  return graph.map(Fn::Sub, {input, highest});
}

Expected<Value> softmax(GraphBuilder &graph, Value input, ArrayRef<int64_t> axes) {
  Value shifted = TW_TRY(belowZero(graph, input, axes));
  Value weights = TW_TRY(graph.map(Fn::Exp, shifted));
  Value total = TW_TRY(graph.reduce(Fn::Add, weights, axes));
  return graph.cast(TW_TRY(graph.map(Fn::Div, {weights, total})), dtypeOf(input));
}

Expected<Value> logSoftmax(GraphBuilder &graph, Value input, ArrayRef<int64_t> axes) {
  Value shifted = TW_TRY(belowZero(graph, input, axes));
  Value weights = TW_TRY(graph.map(Fn::Exp, shifted));
  Value total = TW_TRY(graph.reduce(Fn::Add, weights, axes));
  Value logTotal = TW_TRY(graph.map(Fn::Log, total));
  return graph.cast(TW_TRY(graph.map(Fn::Sub, {shifted, logTotal})), dtypeOf(input));
}

Expected<Normalized> layerNorm(GraphBuilder &graph, Value input, Value scale, Value bias,
                               ArrayRef<int64_t> axes, double epsilon) {
  TW_TRY(checkFloat(input));
  DType dtype = dtypeOf(input);
  input = TW_TRY(widened(graph, input));
  Value center = TW_TRY(mean(graph, input, axes));
  Value centered = TW_TRY(graph.map(Fn::Sub, {input, center}));
  Value squares = TW_TRY(graph.map(Fn::Mul, {centered, centered}));
  Value variance = TW_TRY(mean(graph, squares, axes));
  variance = TW_TRY(graph.map(Fn::Add, {variance, graph.scalar(dtypeOf(input), epsilon)}));
  Value deviation = TW_TRY(graph.map(Fn::Sqrt, variance));
  Value result = TW_TRY(graph.map(Fn::Div, {centered, deviation}));
  for (auto [fn, operand] : {std::pair(Fn::Mul, scale), std::pair(Fn::Add, bias)}) {
    if (!operand)
      continue;
    // This only checks. The map picks the spelling, so that a weight keeps its constant shape.
    TW_TRY(graph.broadcastable(operand, shapeOf(result)));
    result = TW_TRY(graph.map(fn, {result, TW_TRY(widened(graph, operand))}));
  }
  return Normalized{TW_TRY(graph.cast(result, dtype)), center, deviation};
}

/// Twice the normal distribution function, less 1.
static Expected<Value> geluGate(GraphBuilder &graph, Value input, GeluForm form) {
  auto number = [&](double value) { return graph.scalar(dtypeOf(input), value); };
  if (form == GeluForm::Erf) {
    Value scaled = TW_TRY(graph.map(Fn::Mul, {input, number(1 / std::numbers::sqrt2)}));
    return graph.map(Fn::Erf, scaled);
  }
  constexpr double cubicCoefficient = 0.044715; // From the definition of the tanh form.
  double slope = std::sqrt(2 / std::numbers::pi);
  Value factor = TW_TRY(graph.map(Fn::Mul, {input, input}));
  factor = TW_TRY(graph.map(Fn::Mul, {factor, number(slope * cubicCoefficient)}));
  factor = TW_TRY(graph.map(Fn::Add, {factor, number(slope)}));
  Value cubic = TW_TRY(graph.map(Fn::Mul, {input, factor}));
  return graph.map(Fn::Tanh, cubic);
}

Expected<Value> gelu(GraphBuilder &graph, Value input, GeluForm form) {
  TW_TRY(checkFloat(input));
  if (isHalf(dtypeOf(input)))
    return graph.cast(TW_TRY(gelu(graph, TW_TRY(widened(graph, input)), form)), dtypeOf(input));
  Value gate = TW_TRY(geluGate(graph, input, form));
  gate = TW_TRY(graph.map(Fn::Add, {gate, graph.scalar(dtypeOf(input), 1)}));
  Value half = TW_TRY(graph.map(Fn::Mul, {input, graph.scalar(dtypeOf(input), 0.5)}));
  return graph.map(Fn::Mul, {half, gate});
}

} // namespace tw
