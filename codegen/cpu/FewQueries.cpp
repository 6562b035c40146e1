// Attention for too few queries to fill a vector, as in a decoder's step. Nothing is packed, since
// each key and value would be used only once or twice.
//
//   a task is one query of one head
//   for each block of keys:
//     scores  = query · keys, with the lanes along the depth, and then through the kernel's formula
//     weights = exp(scores - largest so far)
//     output  = output, rescaled to the new largest, + weights · values
//   divide by the sum of the weights, and run the epilogue

#include "codegen/cpu/Generators.h"
#include "codegen/cpu/Transposition.h"
#include "codegen/emit/Math.h"
#include "codegen/emit/Softmax.h"

namespace tw::cpu {
namespace {

/// Enough to hide the reductions across lanes that each block ends with.
constexpr int64_t blockKeys = 256;
/// Sums in flight, which keep both multipliers busy.
constexpr int64_t vectorsAtOnce = 8;

class QueryGenerator {
public:
  QueryGenerator(Frame &frame, const AttentionLayout &attention, int64_t lanes)
      : frame(frame), attention(attention), e(frame.emitter), dtype(dtypeOf(attention.q)),
        lanes(lanes), depth(Span::whole(frame, attention.depth)),
        columns(Span::whole(frame, attention.column)), largest(e.constant(-infinity, dtype)),
        total(e.constant(0, dtype)),
        output(frame.allocate(dtype, roundUp(frame.extent(attention.column), lanes))),
        scores(frame.allocate(dtype, blockKeys)) {}

  void emit(Point point) {
    point.hoist(attention.formula(), attention.dotOfScores());
    e.loop(0, columns.end, lanes, [&](Val column) { (output + column).store(zeros(lanes)); });
    e.loop(0, frame.evaluate(ceilDiv(attention.keyCount(), blockKeys)), 1, [&](Val number) {
      Span keys = Span::block(frame, attention.key, number, blockKeys);
      addValues(point, keys, exponentiate(keys, computeScores(point, keys)));
    });
    finish(point);
  }

private:
  Val zeros(int64_t count) const { return e.constant(0, dtype, count); }

  /// Returns the largest score so far. A NaN reaches the sum through its own weight.
  Val computeScores(const Point &point, const Span &keys) const {
    Var best(broadcast(largest.get(), lanes));
    e.loop(keys.begin, keys.end, lanes, [&](Val first) {
      Val isKey = firstLanes(keys.end - first, lanes);
      Point atKeys = point.along(keys.index, {first, lanes, isKey});
      atKeys.set(attention.dotOfScores(),
                 dotEach(point, attention.q, attention.k, depth, keys, first, lanes));
      Val score = select(isKey, atKeys.get(attention.formula()), -infinity);
      (scores + (first - keys.begin)).store(score);
      best.set(maximum(score, best.get()));
    });
    return reduceLanes(best.get(), emit::maximum);
  }

  /// Turns the scores into weights, and returns the factor that earlier blocks' results shrink by.
  Val exponentiate(const Span &keys, Val top) const {
    Val shift = shiftFor(top);
    Val rescale = expOfNonPositive(largest.get() - shift);
    largest.set(top);
    Var sum(zeros(lanes));
    e.loop(0, keys.size(), lanes, [&](Val key) {
      Val weights = expOfNonPositive((scores + key).load(lanes) - shift);
      (scores + key).store(weights);
      sum.set(sum.get() + weights);
    });
    total.set(mulAdd(total.get(), rescale, reduceLanes(sum.get(), std::plus())));
    return rescale;
  }

  void addValues(const Point &point, const Span &keys, Val rescale) const {
    auto add = [&](const Lanes &range) {
      Var sum(zeros(range.count));
      e.loop(keys.begin, keys.end, 1, [&](Val key) {
        Val values = point.at(keys.index, key).along(columns.index, range).get(attention.v);
        sum.set(mulAdd((scores + (key - keys.begin)).load(), values, sum.get()));
      });
      Ptr result = output + range.first;
      result.store(mulAdd(result.load(range.count), rescale, sum.get()));
    };
    int64_t width = frame.extent(columns.index).asConstant().value_or(INT64_MAX);
    uint64_t vectors = std::clamp<int64_t>(width / lanes, 1, vectorsAtOnce);
    forEachWideVector(columns, lanes, static_cast<int64_t>(llvm::bit_floor(vectors)), add);
  }

  void finish(Point &point) const {
    Value result = attention.dotOfResult();
    Val isZero = hasZeroResult(frame, attention, total.get());
    Val reciprocal = 1 / total.get();
    point.hoist(attention.part().values(), result);
    forEachVector(columns, lanes, [&](const Lanes &range) {
      Point here = point.along(columns.index, range);
      here.set(result, select(isZero, 0, (output + range.first).load(lanes) * reciprocal));
      here.store(attention.part().stores);
    });
  }

  Frame &frame;
  const AttentionLayout &attention;
  Emitter &e;
  DType dtype;
  int64_t lanes;
  Span depth, columns;
  Var largest, total;
  Ptr output, scores;
};

} // namespace

void emitOneQuery(Frame &frame, const Attention &matched, int64_t lanes, Val number) {
  AttentionLayout attention(frame.structure, matched);
  Val position = takeCoordinate(frame, number, attention.queryCount());
  QueryGenerator(frame, attention, lanes)
      .emit(Point(frame).at(attention.heads(), number).at(frame.orUnit(attention.query), position));
}

} // namespace tw::cpu
