#include "codegen/cpu/Transposition.h"

namespace tw::cpu {

/// Of a square of `2 * block` lanes, swaps the two blocks that are off the diagonal.
static std::pair<Val, Val> swapBlocks(Val upper, Val lower, int32_t block) {
  auto lanes = static_cast<int32_t>(upper.lanes());
  SmallVector<int32_t> low;
  SmallVector<int32_t> high;
  for (int32_t lane = 0; lane < lanes; ++lane) {
    bool isRight = (lane & block) != 0;
    low.push_back(isRight ? lanes + lane - block : lane);
    high.push_back(isRight ? lanes + lane : lane + block);
  }
  return {permute(upper, lower, low), permute(upper, lower, high)};
}

Val dotEach(const Point &point, Value lhs, Value rhs, const Span &depth, const Span &others,
            Val first, int64_t lanes) {
  SmallVector<Var> sums;
  for (int64_t lane = 0; lane < lanes; ++lane)
    sums.emplace_back(first.emitter().constant(0, dtypeOf(lhs), lanes));
  // Rows that are evenly spaced need only one address.
  auto addAll = [&](bool isWhole) {
    forEachVector(depth, lanes, [&](const Lanes &range) {
      Val left = point.along(depth.index, range).get(lhs);
      for (auto [lane, sum] : llvm::enumerate(sums)) {
        Point other =
            point.at(others.index, isWhole ? first + lane : minimum(first + lane, others.end - 1));
        Val next = mulAdd(left, other.along(depth.index, range).get(rhs), sum.get());
        sum.set(range.mask ? select(range.mask, next, sum.get()) : next);
      }
    });
  };
  first.emitter().when(first + lanes <= others.end, [&] { addAll(true); }, [&] { addAll(false); });
  auto vectors = llvm::map_to_vector(sums, std::mem_fn(&Var::get));
  for (auto block = static_cast<int32_t>(vectors.size() / 2); block > 0; block /= 2)
    for (int32_t row = 0; row < block; ++row) {
      auto [low, high] = swapBlocks(vectors[row], vectors[row + block], block);
      vectors[row] = low + high;
    }
  return vectors.front();
}

SmallVector<Val> transpose(SmallVector<Val> vectors) {
  auto lanes = static_cast<int32_t>(vectors.size());
  for (int32_t block = lanes / 2; block > 0; block /= 2)
    for (int32_t row = 0; row < lanes; ++row)
      if ((row & block) == 0)
        std::tie(vectors[row], vectors[row + block]) =
            swapBlocks(vectors[row], vectors[row + block], block);
  return vectors;
}

void copyBlock(const Frame &frame, const Point &point, Value value, const Span &rows,
               const Span &columns, int64_t lanes, llvm::function_ref<Ptr(Val, Val)> target,
               llvm::function_ref<Val(Val)> convert) {
  Emitter &e = frame.emitter;
  auto store = [&](Val row, Val column, Val vector) {
    target(row - rows.begin, column - columns.begin).store(convert ? convert(vector) : vector);
  };
  Point outer = point.without(frame.membersOf(rows.index) | IndexSet::of(columns.index));
  outer.hoist(value);
  if (frame.structure.contiguityOf(value, columns.index) >= 0 ||
      frame.membersOf(rows.index).size() > 1 ||
      frame.structure.contiguityOf(value, rows.index) <= 0) {
    e.loop(rows.begin, rows.end, 1, [&](Val row) {
      Point inRow = outer.at(rows.index, row);
      inRow.hoist(value);
      forEachVector(columns, lanes, [&](const Lanes &range) {
        // The processor does not foresee short runs that lie far apart.
        constexpr int64_t rowsAhead = 16;
        outer.at(rows.index, row + rowsAhead).at(columns.index, range.first).prefetch(value);
        Val vector = broadcast(inRow.along(columns.index, range).get(value), lanes);
        store(row, range.first, vector);
      });
    });
    return;
  }

  e.loop(columns.begin, columns.end, lanes, [&](Val column) {
    SmallVector<Point, 0> inColumns;
    for (int64_t lane = 0; lane < lanes; ++lane)
      inColumns.push_back(outer.at(columns.index, minimum(column + lane, columns.end - 1)));
    forEachVector(rows, lanes, [&](const Lanes &range) {
      SmallVector<Val> square;
      for (const Point &inColumn : inColumns)
        square.push_back(broadcast(inColumn.along(rows.index, range).get(value), lanes));
      for (auto [lane, vector] : llvm::enumerate(transpose(square)))
        store(range.first + lane, column, vector);
    });
  });
}

} // namespace tw::cpu
