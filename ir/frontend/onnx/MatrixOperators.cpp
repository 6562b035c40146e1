// Determinants, and products whose matrix an index chooses.

#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/onnx/Operator.h"

namespace tw::onnx {
namespace {

/// A step of Gaussian elimination on `[batch, n, n]`, with the largest element of the first column
/// as the pivot. What is left moves up and left, and zeros follow it, so all steps are alike.
Expected<GraphBuilder::Step> eliminate(GraphBuilder &graph, Value matrices, Value determinants) {
  const Expr &size = shapeOf(matrices).back();
  Formula matrix(graph, matrices);
  Formula row = positions(graph, size, 1);
  Formula column = positions(graph, size);
  Formula height = abs(matrix.slice(2, 0, 1));
  Formula isLargest = (height == height.reduce(Fn::Max, 1)) | (height != height);
  Formula pivotRow = select(isLargest, row, size).reduce(Fn::Min, 1);
  Formula otherRow = min(row + (row >= pivotRow).to(DType::I64), size - 1);
  Formula first = filled(graph, DType::I64, 0);
  Formula next = min(column + 1, size - 1);
  auto at = [&](const Formula &i, const Formula &j) { return matrix.pick({1, 2}, {i, j}); };

  Formula pivot = at(pivotRow, first);
  Formula factor = select(pivot == 0, 0, at(otherRow, first) / pivot);
  Formula rest = select(row < size - 1, at(otherRow, next) - factor * at(pivotRow, next), 0);
  Formula product = determinants * select((pivotRow & 1) == 0, pivot, -pivot);
  return GraphBuilder::Step{{TW_TRY(rest), TW_TRY(product)}};
}

Expected<Value> importDet(const Call &call) {
  GraphBuilder &graph = call.graph;
  TW_TRY(checkRankAtLeast(call.input(0), 2, "the input"));
  Shape shape(call.shape());
  Expr size = shape.back() = shape[shape.size() - 2];
  ArrayRef<Expr> batch = ArrayRef(shape).drop_back(2);
  Value matrices = TW_TRY(shaped(graph, call.input(0), shape, "square matrices")
                              .real()
                              .reshape({product(batch), size, size}));
  Value result = TW_TRY(filled(graph, dtypeOf(matrices), 1, {product(batch), 1, 1}));
  if (size != 0)
    result = TW_TRY(graph.loop(size, {matrices, result}, [&](const Expr &, ArrayRef<Value> sofar) {
               return eliminate(graph, sofar[0], sofar[1]);
             })).back();
  return Formula(graph, result).reshape(batch).to(call.dtype());
}

/// Each sum reads its matrix where it lies, so the chosen matrices are not copied.
Expected<Value> importGroupedMatMul(const Call &call) {
  GraphBuilder &graph = call.graph;
  TW_TRY(checkRank(call.input(0), 2, "the input"));
  TW_TRY(checkRank(call.input(1), 3, "the weights"));
  TW_TRY(checkRank(call.input(2), 2, "the group indices"));
  bool isTransposed = call.flag("transB");
  ArrayRef<Expr> shape = shapeOf(call.input(1));
  int64_t depthAxis = isTransposed ? 2 : 1;
  Formula groups = call.operand(2).to(DType::I64);
  Formula rows =
      shaped(graph, call.input(0), {shapeOf(call.input(2))[0], shape[depthAxis]}, "the input")
          .insertAxes({1, isTransposed ? 2 : 3});
  Formula result = (rows.real() * call.operand(1).take(groups, 0).real())
                       .sum(depthAxis + 1)
                       .dropAxes(depthAxis + 1);
  if (call.input(3))
    result = result + shaped(graph, call.input(3), {shape[0], shape[3 - depthAxis]}, "the bias")
                          .take(groups, 0)
                          .real();
  return result.to(call.dtype());
}

} // namespace

std::vector<Operator> matrixOperators() {
  return {
      only(isFloat, {"Det", 11, 1, importDet}),
      only(isFloat,
           {"GroupedMatMul", 29, {3, 4}, importGroupedMatMul, {{"transB", Attribute::Int}}}),
  };
}

} // namespace tw::onnx
