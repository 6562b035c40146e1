// Determinants, and products whose matrix an index chooses.

#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/onnx/Operator.h"

namespace tw::onnx {
namespace {

/// Up to this size, a matrix's rows are too short for vectors, which then run across the batch.
constexpr int64_t longestSmallSide = 16;

/// A step of Gaussian elimination on `[outer, n, n, inner]`, with the largest element that is left
/// in its column as the pivot. The pivot's row changes places with row `step`, which is then
/// negated. The first row keeps the product of the pivots. In any other order, parts of that
/// product could overflow while others underflow.
Formula eliminate(GraphBuilder &graph, const Formula &matrix, const Expr &step) {
  Shape column(shapeOf(TW_TRY(matrix)));
  Expr size = std::exchange(column[2], 1);
  Formula row = positions(graph, size, 2);
  Formula below(graph, graph.iota(DType::I64, Expr::index(1) - step, column));
  Formula height = select(below < 0, -1, abs(matrix.slice(2, step, 1)));
  Formula isLargest = (height == height.reduce(Fn::Max, 1)) | (height != height);
  Formula pivotRow = select(isLargest, row, size).reduce(Fn::Min, 1);
  Formula pivots = matrix.pick(1, pivotRow);
  auto swapped = [&](const Formula &columns) {
    return select(row == pivotRow, columns.slice(1, step, 1), columns);
  };
  Formula pivot = pivots.slice(2, step, 1);
  Formula factor = select(pivot == 0, 0, swapped(matrix.slice(2, step, 1)) / pivot);
  Formula rest = swapped(matrix) - factor * pivots;
  return select(below > 0, select(row == pivotRow, -rest, rest),
                select(below == 0, pivot, select(row == 0, matrix * pivot, matrix)));
}

Expected<Value> importDet(const Call &call) {
  GraphBuilder &graph = call.graph;
  TW_TRY(checkRankAtLeast(call.input(0), 2, "the input"));
  Shape shape(call.shape());
  Expr size = shape.back() = shape[shape.size() - 2];
  ArrayRef<Expr> batch = ArrayRef(shape).drop_back(2);
  Formula matrices = shaped(graph, call.input(0), shape, "square matrices")
                         .real()
                         .reshape({product(batch), size, size, 1});
  if (provablyAtMost(size, longestSmallSide))
    matrices = matrices.swapAxes(0, 3);
  Value initial = TW_TRY(matrices);
  if (size == 0)
    return filled(graph, call.dtype(), 1, batch);
  auto step = [&](const Expr &counter, ArrayRef<Value> sofar) -> Expected<GraphBuilder::Step> {
    return GraphBuilder::Step{{TW_TRY(eliminate(graph, {graph, sofar.front()}, counter))}};
  };
  Formula triangles(graph, TW_TRY(graph.loop(size, initial, step)).front());
  // A matrix without elements has none to pick, and its determinant is 1.
  return triangles.slice(1, 0, min(size, 1))
      .slice(2, 0, min(size, 1))
      .reduce(Fn::Mul, {1, 2})
      .reshape(batch)
      .to(call.dtype());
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
