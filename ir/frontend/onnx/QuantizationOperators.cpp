// Operators that quantise, dequantise, and multiply quantised matrices.

#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/onnx/Scales.h"

namespace tw::onnx {
namespace {

//===------------------------------------------------------------------------------------------===//
// Quantising and dequantising
//===------------------------------------------------------------------------------------------===//

using Conversion = llvm::function_ref<Formula(const Formula &tensor, const Scaling &)>;

/// Calls `convert` with the first input and its scaling, in shapes that broadcast together. A scale
/// serves the whole tensor, one position along an axis, or a block of positions.
Formula withScaling(const Call &call, const Formula &scale, ElementType type, Conversion convert) {
  int64_t block = saturate(call.integer("block_size")).constantTerm();
  if (block < 0)
    return invalid("needs a positive block_size, not {}", block);
  Scaling scaling{scale, zeroIn(call, 2, type, "the zero point")};
  TensorType scaleType = typeOf(TW_TRY(scale));
  bool hasBlocks = block != 0 && scaleType.getRank() == call.rank() && call.rank() != 0;
  if (scaleType.getNumElements() == 1 && !hasBlocks)
    return convert(call.operand(0), scaling.map([](const Formula &parameter) {
      return perTensorOrAxis(parameter, 1, 0, "the zero point, as in the scale");
    }));

  int64_t axis = TW_TRY(call.axis(1));
  Blocking blocking(call.shape(), axis, std::max<int64_t>(block, 1));
  Shape shape = block == 0 ? Shape{call.shape()[axis]} : blocking.scaleShape();
  std::string blocks = block == 0 ? "" : fmt::format(" with a block_size of {}", block);
  scaling.scale = scale.then(shaped, shape, "the scale" + blocks);
  if (scaling.zero)
    scaling.zero = scaling.zero->then(shaped, shape, "the zero point" + blocks);
  if (block == 0)
    return convert(call.operand(0), scaling.map([&](const Formula &parameter) {
      return parameter.reshape(alongAxis(shape.front(), call.rank() - 1 - axis));
    }));
  scaling = scaling.map([&](const Formula &parameter) { return blocking.spread(parameter); });
  return blocking.join(convert(blocking.split(call.operand(0)), scaling));
}

Expected<Results> importQuantizeLinear(const Call &call) {
  if (call.encoding(0) || (!isFloat(call.dtype()) && call.dtype() != DType::I32))
    return invalid("cannot quantise {}", call.inputType(0).name());
  // Older opsets leave the precision of the division open.
  DType scaleType = dtypeOf(call.input(1));
  DType precision = call.elementType(
      "precision", call.node.opset >= 23 && isFloat(scaleType) ? scaleType : DType::F32);
  if (!isFloat(precision))
    return invalid("cannot divide with a precision of {}", nameOf(precision));
  ElementType type =
      typeIn(call, "output_dtype", call.input(2) ? call.inputType(2) : ElementType{DType::U8});
  Formula scale = scaleType == DType::I32 ? call.operand(1) : scaleIn(call, 1, "the scale");
  Formula codes = withScaling(call, scale, type, [&](const Formula &x, const Scaling &scaling) {
    return quantizedAs(x.to(precision) / scaling.scale.to(precision), scaling.zero, type,
                       roundingOf(call));
  });
  return Results(TW_TRY(codes), type.encoding);
}

Formula importDequantizeLinear(const Call &call) {
  Formula scale = scaleIn(call, 1, "the scale");
  DType dtype = call.elementType("output_dtype", dtypeOf(TW_TRY(scale)));
  if (!isFloat(dtype))
    return invalid("cannot dequantise to {}", nameOf(dtype));
  return withScaling(call, scale, call.inputType(0), [&](const Formula &x, const Scaling &scaling) {
    return dequantizedAs(x, call.encoding(0), scaling, dtype);
  });
}

Expected<Results> importDynamicQuantizeLinear(const Call &call) {
  auto [codes, scale, zero] = quantizedByRange(call.operand(0));
  return Results(TW_TRY(valuesOf({codes, scale, zero})));
}

//===------------------------------------------------------------------------------------------===//
// Products
//===------------------------------------------------------------------------------------------===//

Formula importMatMulInteger(const Call &call) {
  return centeredMatrix(call, 0, 2, Side::Left).times(centeredMatrix(call, 1, 3, Side::Right));
}

/// Calls `multiply` with the inputs 0 and `right` as matrices. A vector counts as a row or a column
/// until the scales have been applied.
Formula withMatrices(const Call &call, size_t right,
                     llvm::function_ref<Formula(const Call &)> multiply) {
  Call matrices = call;
  SmallVector<int64_t> added;
  for (auto [number, axis] : {std::pair<size_t, int64_t>(0, -2), {right, -1}})
    if (typeOf(call.input(number)).getRank() == 1) {
      matrices.inputs[number] = TW_TRY(call.operand(number).insertAxes(axis));
      added.push_back(axis);
    }
  return multiply(matrices).dropAxes(added);
}

Formula matrixScale(const Call &call, size_t matrix, size_t scale, Side side) {
  StringRef role = side == Side::Left ? "the scale of A" : "the scale of B";
  return perLine(scaleIn(call, scale, role), call.input(matrix), side, role);
}

/// The input `matrix` as f32. Its scale and its zero point follow it.
Formula dequantizedMatrix(const Call &call, size_t matrix, Side side) {
  StringRef name = side == Side::Left ? "A" : "B";
  Scaling scaling = scalingIn(call, matrix + 1, matrix + 2, call.inputType(matrix), name);
  scaling = scaling.map([&](const Formula &parameter) {
    return perLine(parameter, call.input(matrix), side, "a scale or a zero point");
  });
  return dequantizedAs(call.operand(matrix), call.encoding(matrix), scaling, DType::F32);
}

Expected<Results> importQLinearMatMul(const Call &call) {
  ElementType type = call.inputType(7);
  Scaling output = perTensor(call, 6, 7, type, "Y");
  Formula codes = withMatrices(call, 3, [&](const Call &matrices) {
    if (llvm::any_of(call.encodings, llvm::identity{})) {
      Formula result = dequantizedMatrix(matrices, 0, Side::Left)
                           .times(dequantizedMatrix(matrices, 3, Side::Right));
      return quantizedAs(result / output.scale.real(), output.zero, type);
    }
    Formula sums = centeredMatrix(matrices, 0, 2, Side::Left)
                       .times(centeredMatrix(matrices, 3, 5, Side::Right));
    return requantized(sums, matrixScale(matrices, 0, 1, Side::Left),
                       matrixScale(matrices, 3, 4, Side::Right), output.scale, output.zero,
                       type.dtype);
  });
  return Results(TW_TRY(codes), type.encoding);
}

/// The same steps as the MatMulInteger, Cast, Mul and Add that ONNX Runtime fuses into it.
Formula importMatMulIntegerToFloat(const Call &call) {
  enum : uint8_t { A, B, AScale, BScale, AZero, BZero, Bias };
  return withMatrices(call, B, [](const Call &matrices) -> Formula {
    Formula sums = centeredMatrix(matrices, A, AZero, Side::Left)
                       .times(centeredMatrix(matrices, B, BZero, Side::Right));
    Formula result = sums.real() * (matrixScale(matrices, A, AScale, Side::Left).real() *
                                    matrixScale(matrices, B, BScale, Side::Right).real());
    if (matrices.input(Bias))
      result = result + scaleIn(matrices, Bias, "the bias")
                            .then(shaped, shapeOf(TW_TRY(result)).take_back(), "the bias")
                            .real();
    return result.to(dtypeOf(matrices.input(AScale)));
  });
}

Expected<Results> importDynamicQuantizeMatMul(const Call &call) {
  auto [codes, scale, zero] = quantizedByRange(call.operand(0));
  Call integers = call;
  integers.inputs = {TW_TRY(codes), call.input(1), TW_TRY(scale), call.input(2),
                     TW_TRY(zero),  call.input(3), call.input(4)};
  return importMatMulIntegerToFloat(integers).to(call.dtype());
}

/// The bias counts in the steps of the sums, so `alpha` scales it too.
Formula importQGemm(const Call &call) {
  enum : uint8_t { A, AScale, AZero, B, BScale, BZero, Bias, YScale, YZero };
  Call matrices = call;
  for (auto [number, attribute] : {std::pair(A, "transA"), std::pair(B, "transB")}) {
    TW_TRY(checkRank(call.input(number), 2, number == A ? "A" : "B"));
    if (call.flag(attribute))
      matrices.inputs[number] = TW_TRY(call.operand(number).swapAxes(0, 1));
  }
  Scaling left = perTensor(call, AScale, AZero, call.inputType(A), "A");
  Formula sums = centered(matrices.operand(A), left.zero)
                     .times(centeredMatrix(matrices, B, BZero, Side::Right));
  if (call.input(Bias))
    sums = sums + call.operand(Bias).then(&GraphBuilder::broadcastable, shapeOf(TW_TRY(sums)));
  double alpha = call.real("alpha", 1);
  Formula leftScale = alpha == 1 ? left.scale : left.scale * alpha;
  Formula rightScale = matrixScale(matrices, B, BScale, Side::Right);
  if (!call.input(YScale) != !call.input(YZero))
    return invalid("needs both a scale and a zero point for Y, or neither");
  if (!call.input(YScale))
    return sums.real() * (leftScale.real() * rightScale.real());
  Scaling output = perTensor(call, YScale, YZero, call.inputType(YZero), "Y");
  return requantized(sums, leftScale, rightScale, output.scale, output.zero,
                     dtypeOf(call.input(YZero)));
}

/// `rule`, or 0 for no type.
AttributeRule orNoType(AttributeRule rule) {
  rule.refuse = [refuse = rule.refuse](const Attribute &attribute) {
    return attribute.integer == 0 ? std::nullopt : refuse(attribute);
  };
  return rule;
}

} // namespace

std::vector<Operator> quantizationOperators() {
  AttributeRule axis{"axis", Attribute::Int};
  AttributeRule block = since(21, {"block_size", Attribute::Int});
  std::vector<AttributeRule> quantizing{since(13, axis), since(19, {"saturate", Attribute::Int}),
                                        block, since(21, orNoType(anyElementType("output_dtype"))),
                                        since(23, orNoType(elementType("precision")))};
  std::vector<AttributeRule> dequantizing{since(13, axis), block,
                                          since(23, orNoType(elementType("output_dtype")))};
  std::vector<AttributeRule> gemm{
      {"alpha", Attribute::Float}, {"transA", Attribute::Int}, {"transB", Attribute::Int}};
  return {
      withEncodings({"QuantizeLinear", 10, {2, 3}, importQuantizeLinear, quantizing}),
      withEncodings({"DequantizeLinear", 10, {2, 3}, importDequantizeLinear, dequantizing}),
      only(isFloat, {"DynamicQuantizeLinear", 11, 1, importDynamicQuantizeLinear, {}, 3}),
      {"MatMulInteger", 10, {2, 4}, importMatMulInteger},
      withEncodings({"QLinearMatMul", 10, 8, importQLinearMatMul}),

      withEncodings({"com.microsoft.QuantizeLinear", 1, {2, 3}, importQuantizeLinear, {axis}}),
      withEncodings({"com.microsoft.DequantizeLinear", 1, {2, 3}, importDequantizeLinear, {axis}}),
      {"com.microsoft.MatMulIntegerToFloat", 1, {4, 7}, importMatMulIntegerToFloat},
      only(isFloat,
           {"com.microsoft.DynamicQuantizeMatMul", 1, {3, 5}, importDynamicQuantizeMatMul}),
      {"com.microsoft.QGemm", 1, {6, 9}, importQGemm, gemm},
  };
}

} // namespace tw::onnx
