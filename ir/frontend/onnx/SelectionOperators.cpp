// Operators whose results have as many elements as the data decides.

#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/builder/Selection.h"
#include "ir/frontend/builder/Suppression.h"
#include "ir/frontend/onnx/ImportState.h"
#include "ir/frontend/onnx/Operator.h"

namespace tw::onnx {
namespace {

/// Exporters repeat NonZero for each use of a mask. Sharing its result gives them all one size.
Formula offsetsOfNonZero(const Call &call, Value input) {
  Value &offsets = call.state->offsetsOf[input];
  if (!offsets || !call.graph.isInReach(offsets))
    offsets = TW_TRY(Formula(call.graph, input).to(DType::Bool).then(offsetsOfTrue));
  return {call.graph, offsets};
}

Formula importNonZero(const Call &call) {
  Formula rest = offsetsOfNonZero(call, call.input(0)).insertAxes(0);
  SmallVector<Formula> coordinates;
  for (const Expr &size : llvm::reverse(call.shape().drop_front(call.rank() > 0 ? 1 : 0))) {
    Formula quotient = rest / max(size, 1);
    coordinates.push_back(rest - quotient * size);
    rest = quotient;
  }
  // As in ONNX Runtime, a scalar counts as a vector of one element.
  coordinates.push_back(rest);
  std::ranges::reverse(coordinates);
  return Formula::concat(coordinates, 0);
}

/// The input and its axis, or the flattened input if the node names no axis.
Expected<std::pair<Value, int64_t>> slicesOf(const Call &call) {
  if (call.node.find("axis"))
    return std::pair(call.input(0), TW_TRY(call.axis()));
  return std::pair<Value, int64_t>(TW_TRY(call.operand(0).reshape({product(call.shape())})), 0);
}

/// A condition that is longer than the axis is cut short.
Formula importCompress(const Call &call) {
  TW_TRY(checkRank(call.input(1), 1, "the condition"));
  auto [input, axis] = TW_TRY(slicesOf(call));
  Expr length = min(shapeOf(call.input(1)).front(), shapeOf(input)[axis]);
  Value mask = TW_TRY(call.operand(1).slice(0, 0, length));
  return Formula(call.graph, input).take(offsetsOfNonZero(call, mask), axis);
}

Expected<Results> importUnique(const Call &call) {
  auto [input, axis] = TW_TRY(slicesOf(call));
  bool isStandard = call.node.op == "Unique";
  auto [firsts, counts, members] =
      TW_TRY(groupEqualSlices(call.graph, input, axis, call.flag("sorted", isStandard)));
  Value values = TW_TRY(Formula(call.graph, input).take({call.graph, firsts}, axis));
  return isStandard ? Results({values, firsts, members, counts})
                    : Results({values, members, counts});
}

/// `[batch, n, 4]`, with the low ends first.
Formula cornersOf(const Call &call) {
  Formula first = call.operand(0).slice(2, 0, 2);
  Formula second = call.operand(0).slice(2, 2, 2);
  if (call.flag("center_point_box"))
    return Formula::concat({first - second / 2, first + second / 2}, 2);
  return Formula::concat({min(first, second), max(first, second)}, 2);
}

Expected<Value> importSuppression(const Call &call) {
  GraphBuilder &graph = call.graph;
  TW_TRY(checkRank(call.input(0), 3, "the boxes"));
  TW_TRY(checkRank(call.input(1), 3, "the scores"));
  const Expr &batch = call.shape()[0];
  const Expr &boxes = call.shape()[1];
  const Expr &classes = shapeOf(call.input(1))[1];
  TW_TRY(shaped(graph, call.input(0), {batch, boxes, 4}, "the boxes"));
  Formula scores = shaped(graph, call.input(1), {batch, classes, boxes}, "the scores");
  auto scalar = [&](size_t number) { return call.operand(number).reshape({}).to(call.dtype()); };
  Formula corners = cornersOf(call);
  Formula threshold = call.input(3) ? scalar(3) : filled(graph, call.dtype(), 0);
  Expr limit =
      call.input(2) ? max(TW_TRY(demandInteger(graph, call.input(2), "the limit")), 0) : Expr(0);

  // The rows of the result for one class of one image.
  auto rowsOf = [&](const Expr &image, const Expr &kind) -> Formula {
    Formula own = scores.at(0, image).at(0, kind);
    auto best = [&](const Formula &keys) -> Formula {
      return keys.then(&GraphBuilder::sort, 0, shapeOf(TW_TRY(keys)).front(), true);
    };
    Formula order = best(own);
    if (call.input(4)) {
      Formula passing = (own > scalar(4)).then(offsetsOfTrue);
      order = passing.take(best(own.take(passing, 0)), 0);
    }
    Formula chosen =
        suppressOverlaps(graph, corners.at(0, image), order, threshold, limit).insertAxes(1);
    Shape column(shapeOf(TW_TRY(chosen)));
    return Formula::concat({{graph, graph.iota(DType::I64, image, column)},
                            {graph, graph.iota(DType::I64, kind, column)},
                            chosen},
                           1);
  };
  Expr pairs = batch * classes;
  if (pairs == 1)
    return rowsOf(0, 0);
  auto step = [&](const Expr &counter, ArrayRef<Value> carried) -> Expected<GraphBuilder::Turn> {
    Formula rows = rowsOf(floorDiv(counter, classes), mod(counter, classes));
    return GraphBuilder::Turn{{{TW_TRY(Formula::concat({{graph, carried.front()}, rows}, 0))}, {}},
                              pairs - counter - 1};
  };
  return TW_TRY(graph.iterate(pairs, TW_TRY(filled(graph, DType::I64, 0, {0, 3})), step)).front();
}

} // namespace

std::vector<Operator> selectionOperators() {
  AttributeRule axis{"axis", Attribute::Int};
  return {
      {"NonZero", 9, 1, importNonZero},
      {"Compress", 9, 2, importCompress, {axis}},
      {"Unique", 11, 1, importUnique, {axis, {"sorted", Attribute::Int}}, {1, 4}},
      {"com.microsoft.Unique", 1, 1, importUnique, {}, 3},
      only(isFloat, {"NonMaxSuppression",
                     10,
                     {2, 5},
                     importSuppression,
                     {{"center_point_box", Attribute::Int}}}),
  };
}

} // namespace tw::onnx
