// Operators that quantise, dequantise, and multiply quantised matrices.

#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/builder/Quantization.h"
#include "ir/frontend/onnx/Operator.h"

namespace tw::onnx {
namespace {

/// A scale or a zero point of a whole tensor, of each position along an axis, or of each block of
/// them, in a shape that broadcasts to the tensor.
Formula spread(const Call &call, size_t number, StringRef role) {
  Value given = call.input(number);
  if (typeOf(given).getNumElements() == 1)
    return call.operand(number).reshape({});
  Shape shape(call.shape());
  int64_t axis = TW_TRY(call.axis(1));
  Expr size = shape[axis];
  int64_t block = saturate(call.integer("block_size")).constantTerm();
  if (block < 0)
    return invalid("needs a positive block_size, not {}", block);
  if (block == 0)
    return shaped(call.graph, given, size, role).reshape(alongAxis(size, call.rank() - 1 - axis));
  shape[axis] = ceilDiv(size, block);
  return shaped(call.graph, given, shape, role).repeat(axis, block).slice(axis, 0, size);
}

std::optional<Formula> spreadZero(const Call &call) {
  return call.input(2) ? std::optional(spread(call, 2, "the zero point")) : std::nullopt;
}

Expected<Value> importQuantizeLinear(const Call &call) {
  // Older opsets leave the precision of the division open.
  DType scaleType = dtypeOf(call.input(1));
  DType precision = call.elementType(
      "precision", call.node.opset >= 23 && isFloat(scaleType) ? scaleType : DType::F32);
  if (!isFloat(precision))
    return invalid("cannot divide with a precision of {}", nameOf(precision));
  Formula steps = call.operand(0).to(precision) / spread(call, 1, "the scale").to(precision);
  DType zeroType = call.input(2) ? dtypeOf(call.input(2)) : DType::U8;
  return quantized(steps, spreadZero(call), call.elementType("output_dtype", zeroType));
}

Expected<Value> importDequantizeLinear(const Call &call) {
  DType dtype = call.elementType("output_dtype", dtypeOf(call.input(1)));
  if (!isFloat(dtype))
    return invalid("cannot dequantise to {}", nameOf(dtype));
  Formula scale = spread(call, 1, "the scale").to(realTypeFor(dtype));
  return (centered(call.operand(0), spreadZero(call)).to(realTypeFor(dtype)) * scale).to(dtype);
}

Expected<Results> importDynamicQuantizeLinear(const Call &call) {
  Formula x = call.operand(0).real();
  auto all = llvm::to_vector(llvm::seq(call.rank()));
  Formula low = min(x.reduce(Fn::Min, all), 0).reshape({});
  Formula high = max(x.reduce(Fn::Max, all), 0).reshape({});
  Formula scale = select(low == high, 1, (high - low) / std::numeric_limits<uint8_t>::max());
  Formula zero = quantized(-low / scale, std::nullopt, DType::U8);
  return Results({TW_TRY(quantized(x / scale, zero, DType::U8)), TW_TRY(scale), TW_TRY(zero)});
}

/// A scale or a zero point of a whole matrix, or of each row of the left one or each column of the
/// right one.
Formula perLine(const Call &call, size_t number, size_t matrix) {
  Value given = call.input(number);
  if (typeOf(given).getNumElements() == 1)
    return call.operand(number).reshape({});
  TW_TRY(checkRankAtLeast(call.input(matrix), 2, "a matrix that is quantised by rows or columns"));
  bool isLeft = matrix == 0;
  Shape lines(shapeOf(call.input(matrix)));
  lines[lines.size() - (isLeft ? 1 : 2)] = 1;
  Formula aligned = call.operand(number);
  if (isLeft && typeOf(given).getRank() == 1)
    aligned = aligned.insertAxes(1);
  return aligned.then(&GraphBuilder::broadcastable, lines);
}

Formula centeredMatrix(const Call &call, size_t matrix, size_t zero) {
  return centered(call.operand(matrix),
                  call.input(zero) ? std::optional(perLine(call, zero, matrix)) : std::nullopt);
}

Expected<Value> importMatMulInteger(const Call &call) {
  return centeredMatrix(call, 0, 2).times(centeredMatrix(call, 1, 3));
}

Expected<Value> importQLinearMatMul(const Call &call) {
  // A vector counts as a row or a column until the scales have been applied.
  Call matrices = call;
  SmallVector<int64_t> added;
  for (auto [number, axis] : {std::pair(0, -2), std::pair(3, -1)})
    if (typeOf(call.input(number)).getRank() == 1) {
      matrices.inputs[number] = TW_TRY(call.operand(number).insertAxes(axis));
      added.push_back(axis);
    }
  Formula sums = centeredMatrix(matrices, 0, 2).times(centeredMatrix(matrices, 3, 5));
  return requantized(sums, perLine(matrices, 1, 0), perLine(matrices, 4, 3),
                     call.operand(6).reshape({}), call.operand(7).reshape({}))
      .dropAxes(added);
}

/// An element type, or 0 for none.
AttributeRule optionalType(StringRef name) {
  AttributeRule rule = elementType(name);
  rule.refuse = [refuse = rule.refuse](const Attribute &attribute) {
    return attribute.integer == 0 ? std::nullopt : refuse(attribute);
  };
  return rule;
}

} // namespace

std::vector<Operator> quantizationOperators() {
  AttributeRule axis = since(13, {"axis", Attribute::Int});
  AttributeRule block = since(21, {"block_size", Attribute::Int});
  AttributeRule output = optionalType("output_dtype");
  // "saturate" concerns 8-bit floats only.
  std::vector<AttributeRule> quantizing{axis, since(19, {"saturate", Attribute::Int}), block,
                                        since(21, output), since(23, optionalType("precision"))};
  return {
      {"QuantizeLinear", 10, {2, 3}, importQuantizeLinear, quantizing},
      {"DequantizeLinear", 10, {2, 3}, importDequantizeLinear, {axis, block, since(23, output)}},
      only(isFloat, {"DynamicQuantizeLinear", 11, 1, importDynamicQuantizeLinear, {}, 3}),
      {"MatMulInteger", 10, {2, 4}, importMatMulInteger},
      {"QLinearMatMul", 10, 8, importQLinearMatMul},
  };
}

} // namespace tw::onnx
