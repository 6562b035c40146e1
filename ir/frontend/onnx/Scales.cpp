#include "ir/frontend/onnx/Scales.h"

#include "ir/frontend/builder/Checks.h"

namespace tw::onnx {

Formula numbersIn(const Call &call, size_t number) {
  return decoded(call.operand(number), call.encoding(number));
}

ElementType typeIn(const Call &call, StringRef attribute, ElementType fallback) {
  return elementTypeNumbered(call.integer(attribute)).value_or(fallback);
}

Rounding roundingOf(const Call &call) {
  StringRef mode = call.text("round_mode", "up");
  Rounding rounding{call.flag("saturate", true), call.node.opset >= 24};
  if (mode != "up")
    rounding.mode = mode == "down" ? Rounding::Down : Rounding::Nearest;
  return rounding;
}

Formula scaleIn(const Call &call, size_t number, StringRef role) {
  ElementType type = call.inputType(number);
  if (!isFloat(type.dtype) && !type.isEncodedFloat())
    return invalid("needs floats for {}, not {}", role, type.name());
  return numbersIn(call, number);
}

std::optional<Formula> zeroIn(const Call &call, size_t number, ElementType type, StringRef role) {
  if (!call.input(number))
    return std::nullopt;
  if (call.inputType(number) != type)
    return Formula(
        invalid("needs {} for {}, not {}", type.name(), role, call.inputType(number).name()));
  return numbersIn(call, number);
}

Scaling scalingIn(const Call &call, size_t scale, size_t zero, ElementType type, StringRef tensor) {
  return {scaleIn(call, scale, fmt::format("the scale of {}", tensor)),
          zeroIn(call, zero, type, fmt::format("the zero point of {}", tensor))};
}

Scaling perTensor(const Call &call, size_t scale, size_t zero, ElementType type, StringRef tensor) {
  std::string role = fmt::format("the scale and the zero point of {}", tensor);
  return scalingIn(call, scale, zero, type, tensor).map([&](const Formula &parameter) {
    return perTensorOrAxis(parameter, 1, 0, role);
  });
}

Formula perTensorOrAxis(const Formula &parameter, const Expr &count, int64_t trailingAxes,
                        StringRef role) {
  TensorType type = typeOf(TW_TRY(parameter));
  if (type.getNumElements() == 1)
    return parameter.reshape({});
  auto fit = [&](GraphBuilder &graph, Value given) -> Expected<Value> {
    if (count != 1)
      return shaped(graph, given, count, role).reshape(alongAxis(count, trailingAxes));
    if (!graph.assume().equal(type.getNumElements(), 1))
      return invalid("needs one element in {}, not {}", role, type.str());
    return graph.reshape(given, {});
  };
  return parameter.then(fit);
}

Formula perLine(const Formula &parameter, Value matrix, Side side, StringRef role) {
  TensorType type = typeOf(TW_TRY(parameter));
  if (type.getNumElements() == 1)
    return parameter.reshape({});
  TW_TRY(checkRankAtLeast(matrix, 2, "a matrix that is quantised by rows or columns"));
  bool isLeft = side == Side::Left;
  Shape lines(shapeOf(matrix));
  lines[lines.size() - (isLeft ? 1 : 2)] = 1;
  Formula aligned = isLeft && type.getRank() == 1 ? parameter.insertAxes(1) : parameter;
  return aligned.then([&](GraphBuilder &graph, Value given) -> Expected<Value> {
    if (std::optional<Value> fitted = llvm::expectedToOptional(graph.broadcastable(given, lines)))
      return *fitted;
    return invalid("needs one element in {}, or one for each {} of {}, not {}", role,
                   isLeft ? "row" : "column", typeOf(matrix).str(), type.str());
  });
}

Formula centeredMatrix(const Call &call, size_t matrix, size_t zero, Side side) {
  StringRef role = side == Side::Left ? "the zero point of A" : "the zero point of B";
  std::optional<Formula> given = zeroIn(call, zero, call.inputType(matrix), role);
  if (given)
    given = perLine(*given, call.input(matrix), side, role);
  return centered(call.operand(matrix), given);
}

Blocking::Blocking(ArrayRef<Expr> shape, int64_t axis, int64_t size)
    : shape(shape), axis(axis), size(size), count(ceilDiv(shape[axis], size)),
      splits(size != 1 && count != 1 && floorDiv(shape[axis], size) * size == shape[axis]) {}

Shape Blocking::scaleShape() const {
  Shape scales = shape;
  scales[axis] = count;
  return scales;
}

Formula Blocking::split(const Formula &tensor) const {
  if (!splits)
    return tensor;
  Shape blocks = scaleShape();
  blocks.insert(blocks.begin() + axis + 1, size);
  return tensor.reshape(blocks);
}

Formula Blocking::spread(const Formula &parameter) const {
  if (count == 1 || shapeOf(TW_TRY(parameter)).empty())
    return parameter;
  // The codes of a short last block would have to be copied to be padded, so the scales repeat.
  return splits ? parameter.insertAxes(axis + 1)
                : parameter.repeat(axis, size).slice(axis, 0, shape[axis]);
}

Formula dequantizedAs(const Formula &codes, const Encoding *encoding, const Scaling &scaling,
                      DType dtype) {
  if (!encoding || !encoding->isFloat())
    return dequantized(codes, scaling.scale, scaling.zero, dtype);
  Formula numbers = decoded(codes, encoding);
  if (scaling.zero)
    numbers = numbers - *scaling.zero;
  return (numbers.to(realTypeFor(dtype)) * scaling.scale.to(realTypeFor(dtype))).to(dtype);
}

Formula quantizedAs(const Formula &steps, const std::optional<Formula> &zero, ElementType type,
                    const Rounding &rounding) {
  if (type.isEncodedFloat()) {
    Formula real = steps.real();
    return encoded(zero ? real + zero->to(dtypeOf(TW_TRY(real))) : real, *type.encoding, rounding);
  }
  Formula codes = quantized(steps, zero, type.dtype);
  return type.encoding ? clamp(codes, type.encoding->lowest(), type.encoding->highest()) : codes;
}

} // namespace tw::onnx
