// The greedy algorithm takes one box at a time. This takes a block at a time, so that its work is a
// few wide kernels, and gives the same boxes:
//
//   for each block of candidates, while fewer than `limit` are kept:
//     free = no kept box suppresses it
//     stays = free; repeat until nothing changes:
//       stays = free and no earlier box of the block that stays suppresses it
//     kept += the boxes that stay
//
// Each round of the inner loop settles at least one more box, and most blocks need two or three.

#include "ir/frontend/builder/Suppression.h"

#include "ir/frontend/builder/Selection.h"

namespace tw {
namespace {

/// A block's own pairs cost this much for each box, and a block costs about twenty launches.
constexpr int64_t blockBoxes = 128;

enum Row : uint8_t { Top, Left, Bottom, Right, Area, Rows };

/// 1 if `size` is positive, and otherwise 0.
Expr isPositive(const Expr &size) { return min(max(size, 0), 1); }

/// `[m, n]`: whether each of m boxes overlaps each of n others by too much. Each has `Rows` rows.
Formula overlaps(const Formula &boxes, const Formula &others, const Formula &threshold) {
  auto one = [&](Row row) { return boxes.at(0, row).insertAxes(1); };
  auto other = [&](Row row) { return others.slice(0, row, 1); };
  auto lower = [&](Row row) { return select(one(row) < other(row), one(row), other(row)); };
  auto higher = [&](Row row) { return select(one(row) < other(row), other(row), one(row)); };
  Formula height = lower(Bottom) - higher(Top);
  Formula width = lower(Right) - higher(Left);
  Formula shared = height * width;
  return (height > 0) & (width > 0) & (shared / (one(Area) + other(Area) - shared) > threshold);
}

Formula anyInRow(const Formula &matrix) { return matrix.reduce(Fn::Max, 1).dropAxes(1); }

/// Which of the boxes stay, if only those that are `free` may.
Formula settleBlock(GraphBuilder &graph, const Formula &boxes, const Formula &free,
                    const Formula &threshold) {
  Expr count = shapeOf(TW_TRY(free)).front();
  Formula yieldsTo =
      overlaps(boxes, boxes, threshold) & (positions(graph, count) < positions(graph, count, 1));
  auto round = [&](const Expr &, ArrayRef<Value> carried) -> Expected<GraphBuilder::Turn> {
    Formula stays = free & ~anyInRow(yieldsTo & carried.front());
    Expr hasChanged = TW_TRY(countIn(graph, (stays != carried.front()).reduce(Fn::Max, 0)));
    return GraphBuilder::Turn{{{TW_TRY(stays)}, {}}, hasChanged};
  };
  return {graph, TW_TRY(graph.iterate(1, TW_TRY(free), round)).front()};
}

} // namespace

Formula suppressOverlaps(GraphBuilder &graph, const Formula &corners, const Formula &order,
                         const Formula &threshold, const Expr &limit) {
  Expr total = shapeOf(TW_TRY(order)).front();
  Formula sides = corners.take(order, 0).transpose({1, 0});
  auto side = [&](Row row) { return sides.slice(0, row, 1); };
  Formula table =
      Formula::concat({sides, (side(Bottom) - side(Top)) * (side(Right) - side(Left))}, 0);

  auto block = [&](const Expr &counter, ArrayRef<Value> carried) -> Expected<GraphBuilder::Turn> {
    Formula kept(graph, carried[0]);
    Formula chosen(graph, carried[1]);
    Expr start = counter * blockBoxes;
    Expr count = graph.rename(min(total - start, blockBoxes));
    Formula boxes = table.slice(1, start, count);
    Formula free = ~anyInRow(overlaps(boxes, kept, threshold));
    Formula stay = settleBlock(graph, boxes, free, threshold).then(offsetsOfTrue);
    Value all = TW_TRY(Formula::concat({chosen, order.take(stay + start, 0)}, 0));
    Expr more = isPositive(min(total - start - blockBoxes, limit - shapeOf(all).front()));
    return GraphBuilder::Turn{{{TW_TRY(Formula::concat({kept, boxes.take(stay, 1)}, 1)), all}, {}},
                              more};
  };
  SmallVector<Value> none{TW_TRY(filled(graph, dtypeOf(TW_TRY(table)), 0, {Rows, 0})),
                          TW_TRY(filled(graph, DType::I64, 0, {0}))};
  Value chosen = TW_TRY(graph.iterate(isPositive(min(total, limit)), none, block)).back();
  return Formula(graph, chosen).slice(0, 0, min(shapeOf(chosen).front(), limit));
}

} // namespace tw
