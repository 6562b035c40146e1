// ONNX Runtime's operators on quantised tensors, other than plain products. Each dequantises its
// operands and applies the operator for floats. Most then quantise the result.

#include "ir/frontend/onnx/Domains.h"
#include "ir/frontend/onnx/Scales.h"
#include "ir/frontend/onnx/StandardForms.h"
#include "ir/frontend/onnx/WindowAttributes.h"

namespace tw::onnx {
namespace {

/// The opset whose operators are applied. Its ReduceMean takes the axes from an attribute.
constexpr int64_t floatOpset = 17;

/// A quantised operand. Its scale and its zero point are the next two inputs.
struct Quantized {
  size_t number;
  StringRef name;
};

Formula dequantize(const Call &call, Quantized operand, DType dtype) {
  if (!isByte(dtype) || dtypeOf(call.input(operand.number)) != dtype)
    return invalid("needs operands that are all u8 or all i8, but {} is {}", operand.name,
                   typeOf(call.input(operand.number)).str());
  return dequantizedAs(
      call.operand(operand.number), nullptr,
      perTensor(call, operand.number + 1, operand.number + 2, {dtype}, operand.name), DType::F32);
}

/// The result's scale and zero point are the inputs `scale` and `scale + 1`.
Formula quantize(const Call &call, const Formula &result, size_t scale, DType dtype) {
  Scaling scaling = perTensor(call, scale, scale + 1, {dtype}, "the result");
  return quantized(result / scaling.scale.real(), scaling.zero, dtype);
}

Formula applyFloat(const Call &call, StringRef op, ArrayRef<Formula> operands,
                   int64_t opset = floatOpset) {
  return {call.graph, TW_TRY(call.as(op, opset, TW_TRY(valuesOf(operands)))).front()};
}

Formula importUnary(const Call &call, StringRef op, int64_t opset = floatOpset) {
  return withChannelsFirst(call, call.flag("channels_last"), [&](const Call &inner) {
    Formula x = dequantize(inner, {0, "X"}, inner.dtype());
    return quantize(inner, applyFloat(inner, op, x, opset), 3, inner.dtype());
  });
}

Operator unary(StringRef name, StringRef op, std::vector<AttributeRule> attributes = {}) {
  auto import = [op](const Call &call) { return importUnary(call, op); };
  return {name, 1, {4, 5, {2}}, import, std::move(attributes)};
}

Operator binary(StringRef name, StringRef op) {
  auto import = [op](const Call &call) {
    DType dtype = call.dtype();
    Formula result = applyFloat(
        call, op, {dequantize(call, {0, "A"}, dtype), dequantize(call, {3, "B"}, dtype)});
    return quantize(call, result, 6, dtype);
  };
  return {name, 1, {7, 8, {2, 5}}, import};
}

/// The attribute "opset" says which of Softmax's two meanings applies. In both, the default axis
/// is the last.
Formula importSoftmax(const Call &call) {
  int64_t opset = call.node.find("axis") ? call.integer("opset") : floatOpset;
  return importUnary(call, "Softmax", std::clamp(opset, firstOpset, lastOpset));
}

Formula importWhere(const Call &call) {
  DType dtype = dtypeOf(call.input(1));
  Formula chosen =
      select(call.operand(0), dequantize(call, {1, "X"}, dtype), dequantize(call, {4, "Y"}, dtype));
  return quantize(call, chosen, 7, dtype);
}

/// Each part is quantised by itself, so that only bytes are joined.
Formula importConcat(const Call &call) {
  if ((call.inputs.size() - 2) % 3 != 0)
    return invalid("needs a scale and a zero point for each tensor, but has {} inputs",
                   call.inputs.size());
  DType dtype = dtypeOf(call.input(1));
  SmallVector<Formula> parts;
  for (size_t number = 2; number < call.inputs.size(); number += 3) {
    Formula part = dequantize(call, {number, fmt::format("input {}", number)}, dtype);
    parts.push_back(quantize(call, part, 0, dtype));
  }
  return Formula::concat(parts, call.integer("axis"));
}

Formula importNhwcMaxPool(const Call &call) {
  return withChannelsFirst(call, /*areLast=*/true, [](const Call &inner) {
    return applyFloat(inner, "MaxPool", inner.operand(0));
  });
}

Expected<Results> importQAttention(const Call &call) {
  enum : uint8_t {
    Input,
    Weights,
    Bias,
    InputScale,
    WeightScale,
    Mask,
    InputZero,
    WeightZero,
    Past
  };
  DType dtype = dtypeOf(call.input(InputScale));
  Scaling whole = perTensor(call, InputScale, InputZero, call.inputType(Input), "the input");
  Value input = TW_TRY(dequantizedAs(call.operand(Input), nullptr, whole, dtype));
  Scaling columns =
      scalingIn(call, WeightScale, WeightZero, call.inputType(Weights), "the weights");
  columns = columns.map([&](const Formula &parameter) {
    return perLine(parameter, call.input(Weights), Side::Right, "a scale or a zero point");
  });
  Value weights = TW_TRY(dequantizedAs(call.operand(Weights), nullptr, columns, dtype));
  return call.as("com.microsoft.Attention", 1,
                 {input, weights, call.input(Bias), call.input(Mask), call.input(Past)});
}

/// The inputs are EmbedLayerNormalization's. The scales of its five tables follow them, and then
/// the zero points.
Expected<Results> importQEmbedLayerNormalization(const Call &call) {
  constexpr size_t firstTable = 2;
  constexpr size_t tables = 5;
  constexpr size_t firstScale = 8;
  SmallVector<Value> operands(ArrayRef(call.inputs).take_front(firstScale));
  for (size_t table : llvm::seq(tables)) {
    size_t number = firstTable + table;
    size_t scale = firstScale + table;
    if (!call.input(number))
      continue;
    TW_TRY(checkGiven(call, scale));
    Scaling scaling = perTensor(call, scale, scale + tables, call.inputType(number),
                                fmt::format("input {}", number));
    operands[number] = TW_TRY(dequantizedAs(call.operand(number), nullptr, scaling, DType::F32));
  }
  return call.as("com.microsoft.EmbedLayerNormalization", 1, operands);
}

} // namespace

std::vector<Operator> qlinearOperators() {
  AttributeRule axis{"axis", Attribute::Int};
  AttributeRule ceilMode{"ceil_mode", Attribute::Int};
  AttributeRule channelsLast{"channels_last", Attribute::Int};
  return {
      binary("com.microsoft.QLinearAdd", "Add"),
      binary("com.microsoft.QLinearMul", "Mul"),
      unary("com.microsoft.QLinearSigmoid", "Sigmoid"),
      unary("com.microsoft.QLinearLeakyRelu", "LeakyRelu", {{"alpha", Attribute::Float}}),
      unary("com.microsoft.QLinearReduceMean", "ReduceMean",
            {{"axes", Attribute::Ints}, {"keepdims", Attribute::Int}}),
      unary("com.microsoft.QLinearGlobalAveragePool", "GlobalAveragePool", {channelsLast}),
      unary("com.microsoft.QLinearAveragePool", "AveragePool",
            slideRules(/*needsKernelShape=*/true,
                       {ceilMode, channelsLast, {"count_include_pad", Attribute::Int}})),
      {"com.microsoft.QLinearSoftmax",
       1,
       {5, 5, {2}},
       importSoftmax,
       {axis, required({"opset", Attribute::Int})}},
      {"com.microsoft.QLinearWhere", 1, 9, importWhere},
      {"com.microsoft.QLinearConcat", 1, {5, Count::any}, importConcat, {required(axis)}},
      {"com.microsoft.NhwcMaxPool", 1, 1, importNhwcMaxPool,
       slideRules(/*needsKernelShape=*/true, {ceilMode})},
      {"com.microsoft.QAttention",
       1,
       {5, 9},
       importQAttention,
       {required({"num_heads", Attribute::Int}),
        {"scale", Attribute::Float},
        {"mask_filter_value", Attribute::Float},
        integerChoice("unidirectional", {0, 1}),
        integerChoice("do_rotary", {0}),
        integerChoice("past_present_share_buffer", {0})},
       {1, 2}},
      {"com.microsoft.QEmbedLayerNormalization",
       1,
       {18, 18, {1, 4, 7, 10, 15}},
       importQEmbedLayerNormalization,
       {{"epsilon", Attribute::Float}},
       {1, 2}},
  };
}

} // namespace tw::onnx
