// Layers as maps and reductions.

#include "ir/frontend/builder/Layers.h"

#include "ir/frontend/builder/Checks.h"

#include <numbers>

namespace tw {

Expected<Value> mean(GraphBuilder &graph, Value input, ArrayRef<int64_t> axes) {
  Formula sum = Formula(graph, input).to(arithmeticTypeOf(dtypeOf(input))).sum(axes);
  Expr count = 1;
  for (int64_t axis : TW_TRY(checkAxes(axes, typeOf(input).getRank())))
    count *= shapeOf(input)[axis];
  return (sum / count).to(dtypeOf(input));
}

/// `input` less its maximum, so that its exponential cannot overflow.
static Formula belowZero(GraphBuilder &graph, Value input, ArrayRef<int64_t> axes) {
  TW_TRY(checkFloat(input));
  // Scores are rounded as declared, which decides the result of a row that is masked throughout.
  Formula x(graph, graph.cast(input, arithmeticTypeOf(dtypeOf(input))));
  return x - x.reduce(Fn::Max, axes);
}

Expected<Value> softmax(GraphBuilder &graph, Value input, ArrayRef<int64_t> axes) {
  Formula weights = exp(belowZero(graph, input, axes));
  return (weights / weights.sum(axes)).to(dtypeOf(input));
}

Expected<Value> logSoftmax(GraphBuilder &graph, Value input, ArrayRef<int64_t> axes) {
  Formula shifted = belowZero(graph, input, axes);
  return (shifted - log(exp(shifted).sum(axes))).to(dtypeOf(input));
}

/// Twice the normal distribution function, less 1.
static Formula geluGate(const Formula &x, GeluForm form) {
  if (form == GeluForm::Erf)
    return erf(x * (1 / std::numbers::sqrt2));
  constexpr double cubicCoefficient = 0.044715; // From the definition of the tanh form.
  double slope = std::sqrt(2 / std::numbers::pi);
  return tanh(x * (square(x) * (slope * cubicCoefficient) + slope));
}

Expected<Value> gelu(GraphBuilder &graph, Value input, GeluForm form) {
  TW_TRY(checkFloat(input));
  Formula x = Formula(graph, input).real();
  Formula gate = geluGate(x, form) + 1;
  return (x * 0.5 * gate).to(dtypeOf(input));
}

} // namespace tw
