#include "ir/frontend/builder/Selection.h"

#include "ir/dialect/ScatterMarks.h"
#include "ir/frontend/builder/Scatters.h"

namespace tw {

Expected<Expr> countIn(GraphBuilder &graph, const Formula &count) {
  return TW_TRY(graph.measure(TW_TRY(count), /*isSigned=*/false)).front();
}

Error require(GraphBuilder &graph, const Formula &truth, StringRef need) {
  Expr holds = TW_TRY(graph.measure(TW_TRY(truth))).front();
  if (graph.assume().because(need).equal(holds, 1))
    return Error::success();
  return invalid("needs {}", need);
}

/// `size` elements, of which the one at each of `places` is its position among them. A place that
/// occurs twice must not be read.
static Formula inverseOf(GraphBuilder &graph, const Formula &places, const Expr &size) {
  Value indices = TW_TRY(places);
  Formula inverse = filled(graph, DType::I64, 0, size)
                        .then(putAlongAxis, indices,
                              TW_TRY(positions(graph, shapeOf(indices).front())), 0, std::nullopt);
  if (auto scatter = TW_TRY(inverse).getDefiningOp<ScatterOp>())
    scatter->setDiscardableAttr(unorderedWrite, OpBuilder(scatter).getUnitAttr());
  return inverse;
}

Expected<Value> offsetsOfTrue(GraphBuilder &graph, Value mask) {
  if (typeOf(mask).getNumElements() == 0)
    return positions(graph, 0);
  Formula isTrue = Formula(graph, mask).reshape({typeOf(mask).getNumElements()});
  Formula sofar = isTrue.to(DType::I64).then(&GraphBuilder::scan, Fn::Add, 0, false);
  Expr count = TW_TRY(countIn(graph, max(sofar.reduce(Fn::Max, 0), 0)));
  // The false elements all go to one spare place at the end.
  return inverseOf(graph, select(isTrue, sofar - 1, count), count + 1).slice(0, 0, count);
}

/// The order of the rows of a matrix. Stable sorts by each column, from the last, give it.
static Formula orderOfRows(GraphBuilder &graph, const Formula &rows) {
  ArrayRef<Expr> shape = shapeOf(TW_TRY(rows));
  auto orderOf = [&](const Formula &keys) {
    return keys.then(&GraphBuilder::sort, 0, shape[0], /*isDescending=*/false);
  };
  if (shape[1] == 1)
    return orderOf(rows.dropAxes(1));
  auto step = [&](const Expr &counter, ArrayRef<Value> carried) -> Expected<GraphBuilder::Step> {
    Formula order(graph, carried.front());
    Formula keys = rows.at(1, shape[1] - 1 - counter).take(order, 0);
    return GraphBuilder::Step{{TW_TRY(order.take(orderOf(keys), 0))}, {}};
  };
  return {graph, TW_TRY(graph.loop(shape[1], TW_TRY(positions(graph, shape[0])), step)).front()};
}

Expected<Groups> groupEqualSlices(GraphBuilder &graph, Value input, int64_t axis, bool isSorted) {
  Shape others(shapeOf(input));
  Expr length = std::exchange(others[axis], 1);
  auto axes = llvm::to_vector(llvm::seq(std::ssize(others)));
  std::rotate(axes.begin(), axes.begin() + axis, axes.begin() + axis + 1);
  Formula rows = Formula(graph, input).transpose(axes).reshape({length, product(others)});
  if (dtypeOf(input) == DType::Bool)
    rows = rows.to(DType::U8);

  Formula order = orderOfRows(graph, rows);
  Formula place = positions(graph, length);
  Formula row = rows.take(order, 0);
  Formula previous = rows.take(order.take(max(place - 1, 0), 0), 0);
  Formula differs = (row != previous) & ((row == row) | (previous == previous));
  Formula isFirst = differs.reduce(Fn::Max, 1).dropAxes(1) | (place == 0);

  Formula starts = isFirst.then(offsetsOfTrue);
  Expr count = shapeOf(TW_TRY(starts)).front();
  Formula ends = Formula::concat({starts, Formula(graph, graph.iota(DType::I64, length, {1}))}, 0);
  Formula counts = ends.slice(0, 1, count) - starts;
  Formula firsts = order.take(starts, 0);
  Formula group = isFirst.to(DType::I64).then(&GraphBuilder::scan, Fn::Add, 0, false) - 1;
  Formula members = group.take(inverseOf(graph, order, length), 0);
  if (!isSorted) {
    Formula arrival = firsts.then(&GraphBuilder::sort, 0, count, /*isDescending=*/false);
    members = inverseOf(graph, arrival, count).take(members, 0);
    firsts = firsts.take(arrival, 0);
    counts = counts.take(arrival, 0);
  }
  return Groups{TW_TRY(firsts), TW_TRY(counts), TW_TRY(members)};
}

} // namespace tw
