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

RowTasks::Share RowTasks::shareOf(Val task) const {
  Val inner = takeCoordinate(
      frame, task,
      sharesColumns ? ceilDiv(frame.structure.space.volume(outer), rowsInTask) : pieces());
  Span piece = Span::block(frame, column, sharesColumns ? task : inner, pieceSize);
  Val firstRow = (sharesColumns ? inner : task) * frame.evaluate(rowsInTask);
  return {piece, firstRow,
          minimum(firstRow + frame.evaluate(rowsInTask),
                  frame.evaluate(frame.structure.space.volume(outer)))};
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
                Val stop = minimum(end - origin, frame.lengthOf(last));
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

// The word has the key in its upper half, and a bit for each piece in its lower half.
void Memo::unlessHeld(Val key, Val piece, llvm::function_ref<void()> prepare) const {
  Val held = select(eq(word.load() >> mostPieces, key), word.load(), key << mostPieces);
  Val bit = 1 << piece;
  word.emitter().when(eq(held & bit, 0), [&] {
    prepare();
    word.store(held | bit);
  });
}

void Memo::unlessHeld(Val key, llvm::function_ref<void()> prepare) const {
  word.emitter().when(ne(word.load(), key + 1), [&] {
    prepare();
    word.store(key + 1);
  });
}

} // namespace tw::cpu
