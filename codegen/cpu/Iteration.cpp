#include "codegen/cpu/Iteration.h"

#include <numeric>

namespace tw::cpu {

/// A power of two that divides `expr` whatever its symbols are.
static int64_t knownDivisor(const Expr &expr) {
  int64_t divisor = std::gcd(int64_t{1} << 30, expr.constantTerm());
  for (const Expr::Term &term : expr.terms())
    divisor = std::gcd(divisor, term.coefficient);
  return divisor;
}

Span Span::whole(const Frame &frame, unsigned index) {
  Expr extent = frame.extent(index);
  return {index, frame.emitter.constant(0), frame.evaluate(extent), knownDivisor(extent)};
}

Span Span::block(const Frame &frame, unsigned index, Val number, const Expr &size) {
  Span all = whole(frame, index);
  if (provablyAtMost(frame.extent(index), size))
    return all;
  Val begin = number * frame.evaluate(size);
  return {index, begin, minimum(begin + frame.evaluate(size), all.end),
          std::gcd(all.multipleOf, knownDivisor(size))};
}

void forEachVector(const Span &span, int64_t lanes, llvm::function_ref<void(const Lanes &)> body) {
  Emitter &e = span.begin.emitter();
  bool hasTail = span.multipleOf % lanes != 0;
  Val tail = hasTail ? span.end - (span.size() & (lanes - 1)) : span.end;
  e.loop(span.begin, tail, lanes, [&](Val first) { body({first, lanes, {}}); });
  if (hasTail)
    e.when(tail < span.end, [&] { body({tail, lanes, firstLanes(span.end - tail, lanes)}); });
}

void forEachWideVector(const Span &span, int64_t lanes, int64_t vectors,
                       llvm::function_ref<void(const Lanes &)> body) {
  int64_t wide = lanes * vectors;
  Span rest = span;
  if (vectors > 1) {
    rest.begin = span.end - (span.size() & (wide - 1));
    span.begin.emitter().loop(span.begin, rest.begin, wide,
                              [&](Val first) { body({first, wide, {}}); });
  }
  if (vectors == 1 || span.multipleOf % wide != 0)
    forEachVector(rest, lanes, body);
}

int64_t vectorsToInterleave(ArrayRef<Operation *> formula) {
  constexpr int64_t chainsInFlight = 4; // Eight would spill.
  constexpr size_t shortFormula = 3;    // It has fewer instructions than its loop.
  constexpr size_t longestFormula = 32; // Beyond it, the code would grow more than it gains.
  auto isChain = [](Operation *op) {
    auto map = dyn_cast<MapOp>(op);
    return reduces(op) || (map && isTranscendental(map.getFn()));
  };
  if (formula.size() > longestFormula || llvm::any_of(formula, llvm::IsaPred<LookupOp>))
    return 1;
  return formula.size() <= shortFormula || llvm::any_of(formula, isChain) ? chainsInFlight : 1;
}

void forEachPoint(const Frame &frame, const Point &point, IndexSet indices, Val begin, Val end,
                  llvm::function_ref<void(Point, Val)> body) {
  Emitter &e = frame.emitter;
  if (indices.size() <= 1)
    return e.loop(begin, end, 1, [&](Val number) { body(point.at(indices, number), number); });
  unsigned last = indices.list().back();
  Var next(begin);
  e.loopWhile([&] { return next.get() < end; },
              [&] {
                Val run = next.get();
                Val first = takeCoordinate(frame, run, frame.extent(last));
                Val origin = next.get() - first;
                Val stop = minimum(end - origin, frame.evaluate(frame.extent(last)));
                Point inRun = point.at(indices - IndexSet::of(last), run);
                e.loop(first, stop, 1, [&](Val i) { body(inRun.at(last, i), origin + i); });
                next.set(origin + stop);
              });
}

void forEachEvenTile(Val size, int64_t most, llvm::function_ref<void(Val, Val, Val)> body) {
  Val tiles = (size + (most - 1)) / most;
  // The tiles fall short of `most` by so little in all that a loop finds it sooner than a division.
  Var fewest(size.emitter().constant(most));
  size.emitter().loopWhile([&] { return fewest.get() * tiles > size; },
                           [&] { fewest.set(fewest.get() - 1); });
  Val shortest = fewest.get();
  Val longer = size - shortest * tiles;
  size.emitter().loop(0, tiles, 1, [&](Val number) {
    body(number, number * shortest + minimum(number, longer),
         shortest + convert(number < longer, DType::I64));
  });
}

// A chain of branches, so that no value stays alive across another count's code.
void forKnownCount(Val count, int64_t most, llvm::function_ref<void(int64_t)> body) {
  if (most == 1)
    return body(1);
  count.emitter().when(
      eq(count, most), [&] { body(most); }, [&] { forKnownCount(count, most - 1, body); });
}

void Memo::unlessHeld(Val key, llvm::function_ref<void()> prepare) const {
  word.emitter().when(ne(word.load(), key + 1), [&] {
    prepare();
    word.store(key + 1);
  });
}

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
  forEachVector(depth, lanes, [&](const Lanes &range) {
    Val left = point.along(depth.index, range).get(lhs);
    for (auto [lane, sum] : llvm::enumerate(sums)) {
      Point other = point.at(others.index, minimum(first + lane, others.end - 1));
      Val next = mulAdd(left, other.along(depth.index, range).get(rhs), sum.get());
      sum.set(range.mask ? select(range.mask, next, sum.get()) : next);
    }
  });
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
               const Span &columns, int64_t lanes, llvm::function_ref<Ptr(Val, Val)> target) {
  Emitter &e = frame.emitter;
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
        target(row - rows.begin, range.first - columns.begin).store(vector);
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
        target(range.first - rows.begin + lane, column - columns.begin).store(vector);
    });
  });
}

} // namespace tw::cpu
