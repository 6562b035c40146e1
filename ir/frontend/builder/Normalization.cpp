// Norms as maps and reductions.

#include "ir/frontend/builder/Normalization.h"

#include "ir/frontend/builder/Checks.h"

namespace tw {

Moments momentsOf(const Formula &input, ArrayRef<int64_t> axes) {
  Formula x = input.real();
  Formula mean = x.mean(axes);
  Formula centered = x - mean;
  return {mean, centered, square(centered).mean(axes)};
}

Expected<Normalized> layerNorm(GraphBuilder &graph, Value input, Value scale, Value bias,
                               ArrayRef<int64_t> axes, double epsilon) {
  Moments moments = momentsOf(Formula(graph, input), axes);
  Formula deviation = sqrt(moments.variance + epsilon);
  // ONNX defines it with the reciprocal.
  Formula result = moments.centered * (1 / deviation);
  for (auto [fn, operand] : {std::pair(Fn::Mul, scale), std::pair(Fn::Add, bias)}) {
    if (!operand)
      continue;
    // This only checks. The map picks the spelling, so that a weight keeps its constant shape.
    TW_TRY(graph.broadcastable(operand, shapeOf(TW_TRY(result))));
    result =
        Formula::map(fn, {result, Formula(graph, operand).to(arithmeticTypeOf(dtypeOf(operand)))});
  }
  return Normalized{TW_TRY(result.to(dtypeOf(input))), TW_TRY(moments.mean), TW_TRY(deviation)};
}

Formula rootMeanSquare(const Formula &input, ArrayRef<int64_t> axes, double epsilon) {
  return sqrt(square(input.real()).mean(axes) + epsilon);
}

Expected<Value> rmsNorm(GraphBuilder &graph, Value input, Value scale, ArrayRef<int64_t> axes,
                        double epsilon) {
  TW_TRY(graph.broadcastable(scale, shapeOf(input)));
  Formula x = Formula(graph, input).real();
  Formula normalized = x / rootMeanSquare(x, axes, epsilon);
  DType dtype = dtypeOf(scale);
  return (normalized.to(realTypeFor(dtype)) * Formula(graph, scale).real()).to(dtype);
}

Expected<Value> groupNorm(GraphBuilder &graph, Value input, Value scale, Value bias,
                          const Expr &groups, const Expr &channelsInGroup, double epsilon) {
  ArrayRef<Expr> shape = shapeOf(input);
  auto perChannel = [&](Value factors, StringRef role) {
    return shaped(graph, factors, shape[1], role).real().reshape({groups, channelsInGroup, 1});
  };
  Formula scales = perChannel(scale, "the scale");
  Formula biases = perChannel(bias, "the bias");
  Shape grouped{shape[0], groups, channelsInGroup, product(shape.drop_front(2))};
  Moments moments = momentsOf(Formula(graph, input).reshape(grouped), {2, 3});
  Formula result = moments.centered / sqrt(moments.variance + epsilon) * scales + biases;
  return result.to(dtypeOf(input)).reshape(shape);
}

// The factors do not depend on the input, so they fold into constants, and those into a
// convolution.
Formula batchNorm(const Formula &input, const Formula &scale, const Formula &bias,
                  const Formula &mean, const Formula &variance, double epsilon) {
  Formula factor = scale / sqrt(variance + epsilon);
  Formula shift = bias - mean * factor;
  return (input.real() * factor + shift).to(dtypeOf(TW_TRY(input)));
}

Formula batchNorm(const Moments &batch, const Formula &scale, const Formula &bias, double epsilon) {
  return batch.centered * (scale / sqrt(batch.variance + epsilon)) + bias;
}

Expected<Value> lpNorm(GraphBuilder &graph, Value input, int64_t axis, bool isL2) {
  Formula x = Formula(graph, input).real();
  Formula norm = isL2 ? sqrt(square(x).sum(axis)) : abs(x).sum(axis);
  return select(norm == 0, 0, x / norm).to(dtypeOf(input));
}

} // namespace tw
