// Attention for too few queries to fill a vector, as in a decoder's step. Nothing is packed, since
// each key and value would be used only once or twice.
//
//   a task is one query of one head
//   for each block of keys:
//     scores  = query · keys, with the lanes along the depth, and then through the kernel's formula
//     weights = exp(scores - largest so far)
//     output  = output, rescaled to the new largest, + weights · values
//   divide by the sum of the weights, and run the epilogue
//
// Where several heads share many keys, a task takes only a piece of the keys. The heads read each
// block of it in turn while that is in the cache, and a second stage joins the pieces.

#include "codegen/cpu/Generators.h"
#include "codegen/cpu/Transposition.h"
#include "codegen/emit/Math.h"
#include "codegen/emit/Softmax.h"

namespace tw::cpu {
namespace {

/// Enough to hide the reductions across lanes that each block ends with.
constexpr int64_t blockKeys = 256;
/// Short enough to give each of several threads a few pieces.
constexpr int64_t pieceKeys = 256;
/// The keys and values that several heads read in turn fit in L1, at the usual sizes of a head.
constexpr int64_t sharedKeys = 64;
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
    clearOutput();
    Val end = frame.evaluate(attention.keyCount());
    e.loop(0, end, blockKeys, [&](Val first) {
      addBlock(point, {attention.key, first, minimum(first + blockKeys, end)});
    });
    finish(point);
  }

  /// The elements that a piece leaves: a vector with its largest score and its sum, and its output.
  static Expr partialSize(const Frame &frame, const Attention &attention, int64_t lanes) {
    return roundUp(frame.extent(attention.column), lanes) + lanes;
  }

  /// Adds `keys` to a piece's `partial` result.
  void emitSharedBlock(Point point, const Span &keys, Val isFirst, Ptr partial) {
    output = partial + lanes;
    e.when(
        isFirst, [&] { clearOutput(); },
        [&] {
          largest.set(partial.load());
          total.set((partial + 1).load());
        });
    point.hoist(attention.formula(), attention.dotOfScores());
    addBlock(point, keys);
    partial.store(largest.get());
    (partial + 1).store(total.get());
  }

  void emitJoin(Point point, Val pieces, Ptr partials) {
    auto partialOf = [&](Val piece) {
      return partials + piece * frame.evaluate(partialSize(frame, attention, lanes));
    };
    e.loop(0, pieces, 1,
           [&](Val piece) { largest.set(maximum(partialOf(piece).load(), largest.get())); });
    clearOutput();
    e.loop(0, pieces, 1, [&](Val piece) {
      Ptr partial = partialOf(piece);
      Val weight = expOfNonPositive(partial.load() - shiftFor(largest.get()));
      total.set(mulAdd((partial + 1).load(), weight, total.get()));
      e.loop(0, columns.end, lanes, [&](Val column) {
        Ptr sum = output + column;
        sum.store(mulAdd((partial + lanes + column).load(lanes), weight, sum.load(lanes)));
      });
    });
    finish(point);
  }

private:
  Val zeros(int64_t count) const { return e.constant(0, dtype, count); }

  void clearOutput() const {
    e.loop(0, columns.end, lanes, [&](Val column) { (output + column).store(zeros(lanes)); });
  }

  void addBlock(const Point &point, const Span &keys) const {
    addValues(point, keys, exponentiate(keys, computeScores(point, keys)));
  }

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

KernelNeeds addSingleQueries(Frame &frame, TaskList &tasks, const Attention &matched, int64_t lanes,
                             const Expr &areFew) {
  AttentionLayout attention(frame.structure, matched);
  unsigned query = frame.orUnit(attention.query);
  Expr queries = attention.queryCount();
  Expr rows = areFew * attention.headCount() * queries;
  IndexSet group = attention.heads() & attention.groupedRows();
  Expr isWhole = group.empty() ? 1 : isAtMost(attention.keyCount(), pieceKeys);
  tasks.add(isWhole * rows, [&](Val task) {
    Val position = takeCoordinate(frame, task, queries);
    QueryGenerator(frame, attention, lanes)
        .emit(Point(frame).at(attention.heads(), task).at(query, position));
  });
  if (isWhole == 1)
    return {};

  // The partial results lie by shared head, then by the head in its group, by query, and by piece.
  Expr pieces = ceilDiv(attention.keyCount(), pieceKeys);
  Expr members = frame.structure.space.volume(group);
  Expr size = QueryGenerator::partialSize(frame, attention, lanes);
  auto locate = [=](Frame &stage, Val row) {
    Ptr partials = stage.extraBuffer(0, dtypeOf(attention.q)) + row * stage.evaluate(pieces * size);
    Val position = takeCoordinate(stage, row, queries);
    Point point = Point(stage).at(group, takeCoordinate(stage, row, members));
    return std::pair(point.at(attention.heads() - group, row).at(query, position), partials);
  };
  rows *= 1 - isWhole;
  Expr readers = members * queries;
  Expr sharedHeads = frame.structure.space.volume(attention.heads() - group);
  tasks.add(areFew * (1 - isWhole) * sharedHeads * pieces, [&](Val task) {
    Emitter &e = frame.emitter;
    Val piece = takeCoordinate(frame, task, pieces);
    Val begin = piece * pieceKeys;
    Val end = minimum(begin + pieceKeys, frame.evaluate(attention.keyCount()));
    e.loop(begin, end, sharedKeys, [&](Val first) {
      e.loop(0, frame.evaluate(readers), 1, [&](Val reader) {
        auto [point, partials] = locate(frame, task * frame.evaluate(readers) + reader);
        QueryGenerator(frame, attention, lanes)
            .emitSharedBlock(point, {attention.key, first, minimum(first + sharedKeys, end)},
                             eq(first, begin), partials + piece * frame.evaluate(size));
      });
    });
  });
  KernelNeeds needs{.sharedBytes = rows * pieces * size * sizeOf(dtypeOf(attention.q))};
  needs.nextStage = [=](Frame &next) {
    auto [point, partials] = locate(next, next.task());
    QueryGenerator(next, attention, lanes).emitJoin(point, next.evaluate(pieces), partials);
    return rows;
  };
  return needs;
}

} // namespace tw::cpu
