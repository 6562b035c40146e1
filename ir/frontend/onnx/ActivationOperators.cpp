// Activations, and the trigonometric and hyperbolic functions.

#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/builder/Layers.h"
#include "ir/frontend/builder/MathFunctions.h"
#include "ir/frontend/onnx/Operator.h"

#include <cmath>

namespace tw::onnx {
namespace {

/// A formula over floats, whose attributes are floats too. It works in f32 or f64, and rounds to
/// its input's type once.
Operator activation(StringRef name, int64_t since,
                    Formula (*formula)(const Formula &, const Call &),
                    ArrayRef<StringRef> parameters = {}) {
  Operator row{name, since, 1, [formula](const Call &call) {
                 return formula(call.operand(0).real(), call).to(call.dtype());
               }};
  for (StringRef parameter : parameters)
    row.attributes.push_back({parameter, Attribute::Float});
  return only(isFloat, row);
}

/// The same without attributes.
template <Formula (*Function)(const Formula &)>
Operator plain(StringRef name, int64_t since) {
  return activation(name, since, [](const Formula &x, const Call &) { return Function(x); });
}

/// `row`'s activation of the first input, times the second.
Operator gated(StringRef name, int64_t since, const Operator &row) {
  auto import = [gate = row.import](const Call &call) -> Expected<Value> {
    Value values = call.input(1);
    if (typeOf(values).getRank() != call.rank() || dtypeOf(values) != call.dtype())
      return invalid("needs two tensors of one type, not {} and {}", typeOf(call.input(0)).str(),
                     typeOf(values).str());
    Call wide = call;
    wide.inputs = {TW_TRY(call.operand(0).real())};
    Value opening = TW_TRY(gate(wide)).front();
    return (opening * call.operand(1).real()).to(dtypeOf(values));
  };
  return only(isFloat, {name, since, 2, import, row.attributes});
}

Formula leakyReluOf(const Formula &x, const Call &call) {
  return leakyRelu(x, call.real("alpha", 0.01F));
}

Formula thresholdedRelu(const Formula &x, const Call &call) {
  return select(x > call.real("alpha", 1), x, 0);
}

Formula plainElu(const Formula &x, const Call &call) { return elu(x, call.real("alpha", 1)); }

Formula scaledElu(const Formula &x, const Call &call) {
  return elu(x, call.real("alpha", 1.67326319F)) * call.real("gamma", 1.05070102F);
}

Formula continuousElu(const Formula &x, const Call &call) {
  double alpha = call.real("alpha", 1);
  return select(x < 0, expm1(x / alpha) * alpha, x);
}

Formula hardSigmoidOf(const Formula &x, const Call &call) {
  return hardSigmoid(x, call.real("alpha", 0.2F), call.real("beta", 0.5));
}

Formula swish(const Formula &x, const Call &call) { return x * sigmoid(x * call.real("alpha", 1)); }

Formula geluOf(const Formula &x, const Call &call) {
  return x.then(gelu, call.text("approximate") == "tanh" ? GeluForm::Tanh : GeluForm::Erf);
}

Formula hardSwish(const Formula &x) { return x * hardSigmoid(x, 1.0 / 6, 0.5); }
Formula softsign(const Formula &x) { return x / (abs(x) + 1); }
Formula mish(const Formula &x) { return x * tanh(softplus(x)); }

Formula importRelu(const Call &call) { return relu(call.operand(0)); }

Formula importPRelu(const Call &call) {
  TW_TRY(call.graph.broadcastable(call.input(1), call.shape()));
  return leakyRelu(call.operand(0), call.operand(1));
}

Formula importShrink(const Call &call) {
  DType dtype = call.dtype();
  double threshold = call.real("lambd", 0.5);
  double bias = call.real("bias", 0);
  Formula real = isFloat(dtype) ? call.operand(0).real() : call.operand(0).to(DType::F64);
  // Large integers keep their last digits if the bias is whole.
  bool isExact = isInteger(dtype) && std::trunc(bias) == bias;
  Formula x = isExact ? call.operand(0) : real;
  Formula shift = filled(call.graph, DType::F64, bias);
  shift = (isExact ? shift.to(DType::I64) : shift).to(dtypeOf(TW_TRY(x)));
  return select(real < -threshold, x + shift, select(real > threshold, x - shift, 0)).to(dtype);
}

} // namespace

std::vector<Operator> activationOperators() {
  Operator swishRow = activation("Swish", 24, swish, {"alpha"});
  Operator geluRow = activation("Gelu", 20, geluOf);
  geluRow.attributes = {choice("approximate", {"none", "tanh"})};
  return {
      {"Relu", firstOpset, 1, importRelu},
      {"PRelu", firstOpset, 2, importPRelu},
      activation("LeakyRelu", firstOpset, leakyReluOf, {"alpha"}),
      activation("ThresholdedRelu", 10, thresholdedRelu, {"alpha"}),
      activation("Elu", firstOpset, plainElu, {"alpha"}),
      activation("Selu", firstOpset, scaledElu, {"alpha", "gamma"}),
      activation("Celu", 12, continuousElu, {"alpha"}),
      activation("HardSigmoid", firstOpset, hardSigmoidOf, {"alpha", "beta"}),
      plain<hardSwish>("HardSwish", 14),
      plain<softplus>("Softplus", firstOpset),
      plain<softsign>("Softsign", firstOpset),
      plain<mish>("Mish", 18),
      swishRow,
      gated("SwiGLU", 28, swishRow),
      geluRow,
      gated("GeGLU", 29, geluRow),
      {"Shrink", 9, 1, importShrink, {{"bias", Attribute::Float}, {"lambd", Attribute::Float}}},

      plain<tan>("Tan", firstOpset),
      plain<asin>("Asin", firstOpset),
      plain<acos>("Acos", firstOpset),
      plain<sinh>("Sinh", 9),
      plain<cosh>("Cosh", 9),
      plain<asinh>("Asinh", 9),
      plain<acosh>("Acosh", 9),
      plain<atanh>("Atanh", 9),
  };
}

} // namespace tw::onnx
