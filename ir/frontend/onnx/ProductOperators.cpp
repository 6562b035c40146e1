// Matrix products.

#include "ir/frontend/builder/Einsum.h"
#include "ir/frontend/onnx/Operator.h"

#include <cmath>

namespace tw::onnx {
namespace {

Expected<Value> importMatMul(const Call &call) {
  return call.graph.matmul(call.input(0), call.input(1));
}

/// From opset 29 on, the left operand may have any number of axes.
Formula gemmOperand(const Call &call, size_t number, StringRef transposed) {
  TensorType type = typeOf(call.input(number));
  if (type.getRank() != 2 && (number == 1 || call.node.opset < 29))
    return invalid("needs a matrix, not {}", type.str());
  Formula matrix = call.operand(number);
  return call.flag(transposed) && type.getRank() >= 2 ? matrix.swapAxes(-1, -2) : matrix;
}

bool isWhole(double factor) {
  return std::trunc(factor) == factor && std::abs(factor) < static_cast<double>(beyondAnySize);
}

Formula importGemm(const Call &call) {
  DType dtype = call.dtype();
  double alpha = call.real("alpha", 1);
  // As in BLAS, a beta of 0 ignores even a NaN.
  double beta = call.input(2) ? call.real("beta", 1) : 0;
  for (Value input : call.inputs)
    if (input && dtypeOf(input) != dtype)
      return invalid("needs one element type, not {} and {}", nameOf(dtype),
                     nameOf(dtypeOf(input)));
  // A product may lie outside the range of 16 bits until alpha has scaled it.
  DType working = alpha == 1 ? dtype : arithmeticTypeOf(dtype);
  auto scaled = [&](const Formula &x, double factor) {
    if (isFloat(dtype))
      return factor == 1 ? x : (x.real() * factor).to(working);
    if (!isWhole(alpha) || !isWhole(beta))
      return x.to(DType::F64) * factor;
    return factor == 1 ? x : x * static_cast<int64_t>(factor);
  };
  Formula result =
      gemmOperand(call, 0, "transA").to(working).times(gemmOperand(call, 1, "transB").to(working));
  result = scaled(result, alpha);
  if (beta != 0) {
    TW_TRY(call.graph.broadcastable(call.input(2), shapeOf(TW_TRY(result))));
    result = result + scaled(call.operand(2).to(working), beta);
  }
  return result.to(dtype);
}

Expected<Value> importEinsum(const Call &call) {
  return einsum(call.graph, call.text("equation"), call.inputs);
}

} // namespace

std::vector<Operator> productOperators() {
  std::vector<AttributeRule> gemm{{"alpha", Attribute::Float},
                                  {"beta", Attribute::Float},
                                  {"transA", Attribute::Int},
                                  {"transB", Attribute::Int}};
  return {
      {"MatMul", firstOpset, 2, importMatMul},
      {"Gemm", firstOpset, 3, importGemm, gemm},
      {"Gemm", 11, {2, 3}, importGemm, gemm},
      {"Einsum", 12, {1, Count::any}, importEinsum, {required({"equation", Attribute::String})}},
  };
}

} // namespace tw::onnx
