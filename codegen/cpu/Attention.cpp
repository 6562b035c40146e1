// Attention with an online softmax. Queries lie along the lanes, so a row's maximum and sum are
// plain vector operations.
//
//   a task is one block of queries of one head; pack them transposed
//   for each block of keys:
//     pack its keys and values, from whatever strides they have
//     for each strip of queries:
//       leave out the last keys for as long as the mask hides them
//       scores  = keys · strip, through the kernel's formula
//       weights = exp(scores - largest so far)
//       output  = output, rescaled to the new largest, + valuesᵀ · weights
//   divide by the sum of the weights, transpose back, and run the epilogue
//
// Only one block of scores exists at a time, so the memory does not depend on the lengths.

#include "codegen/cpu/Generators.h"
#include "codegen/cpu/Transposition.h"
#include "codegen/emit/Masking.h"
#include "codegen/emit/Math.h"
#include "codegen/emit/Softmax.h"

#include "llvm/ADT/MapVector.h"

namespace tw::cpu {
namespace {

/// With two vectors of queries this gives four chains of arithmetic, which the registers just hold.
constexpr int64_t keysAtOnce = 2;

class AttentionGenerator {
public:
  AttentionGenerator(Frame &frame, const AttentionLayout &attention, AttentionScheduleAttr schedule,
                     Memo memo)
      : frame(frame), memo(memo), structure(frame.structure), attention(attention),
        e(frame.emitter), dtype(dtypeOf(attention.q)), lanes(schedule.getLanes()),
        tileRows(schedule.getTileRows()), stripWidth(schedule.getTileQueries()),
        vectors(stripWidth / lanes), blockQueries(alignUp(schedule.getBlockQueries(), stripWidth)),
        blockKeys(schedule.getBlockKeys()), query(frame.orUnit(attention.query)),
        depthStride(roundUp(frame.extent(attention.depth), lanes)),
        columnStride(roundUp(frame.extent(attention.column), lanes)),
        valueStride(oddCacheLines(frame.extent(attention.column))) {
    int64_t paddedKeys = alignUp(std::max(blockKeys, tileRows), lanes);
    queries = frame.allocate(dtype, depthStride * blockQueries);
    outputs = frame.allocate(dtype, columnStride * blockQueries);
    largest = frame.allocate(dtype, blockQueries);
    totals = frame.allocate(dtype, blockQueries);
    keys = frame.allocate(dtype, paddedKeys * depthStride);
    values = frame.allocate(dtype, paddedKeys * valueStride);
    scores = frame.allocate(dtype, (paddedKeys + keysAtOnce) * stripWidth);
    finished = frame.allocate(dtype, lanes * columnStride);
    for (Operation *op : structure.slice(attention.formula(), attention.dotOfScores()))
      if (Value load = op->getResult(0); isa<LoadOp>(op) &&
                                         structure.contiguityOf(load, query) < 0 &&
                                         structure.contiguityOf(load, attention.key) > 0)
        staged[load] = frame.allocate(dtypeOf(load), paddedKeys * stripWidth);
  }

  /// A task's queries: whole strips, and so few that a small batch has tasks for several threads.
  static Expr queriesInBlock(const AttentionLayout &attention, AttentionScheduleAttr schedule) {
    constexpr int64_t wantedTasks = 16;   // For all heads together: a few for each thread.
    constexpr int64_t fewestQueries = 48; // Packing keys and values then takes about a tenth.
    Expr queries = attention.queryCount();
    Expr wanted = ceilDiv(wantedTasks, attention.headCount());
    Expr blocks = max(min(wanted, floorDiv(queries, fewestQueries)),
                      ceilDiv(queries, schedule.getBlockQueries()));
    return roundUp(ceilDiv(queries, blocks), schedule.getTileQueries());
  }

  void emit(Val task, const Expr &size) {
    Expr blocks = ceilDiv(attention.queryCount(), size);
    Span block = Span::block(frame, query, takeCoordinate(frame, task, blocks), size);
    Point head = Point(frame).at(attention.heads(), task);
    head.hoist(attention.formula(), attention.dotOfScores());

    start(head, block);
    // The blocks of keys are of equal size, so that the last is not left with only a few keys.
    Expr keyBlocks = ceilDiv(attention.keyCount(), blockKeys);
    Expr keysInBlock = min(roundUp(ceilDiv(attention.keyCount(), keyBlocks), tileRows), blockKeys);
    e.loop(0, frame.evaluate(keyBlocks), 1, [&](Val number) {
      Span span = Span::block(frame, attention.key, number, keysInBlock);
      e.loop(0, block.size(), stripWidth, [&](Val strip) {
        Span visible = visibleKeys(head, block, strip, span);
        e.when(visible.size() > 0, [&] {
          memo.unlessHeld(task * frame.evaluate(keyBlocks) + number, [&] {
            pack(head, attention.keys, span, keys, depthStride);
            repeatLastKey(span.size());
            pack(head, attention.values, span, values, valueStride);
          });
          prefetchNextBlock(head, span, strip, block);
          SmallVector<Val> blockLargest = computeScores(head, block, strip, visible);
          SmallVector<Val> rescale = exponentiate(strip, visible.size(), blockLargest);
          multiplyValues(strip, visible.size(), rescale);
        });
      });
    });
    finish(head, block);
  }

private:
  /// The values are read down their columns. With this stride a column spreads over all of L1's
  /// sets.
  Expr oddCacheLines(const Expr &count) const {
    int64_t line = std::max(lanes, cacheLineBytes / sizeOf(dtype));
    return roundUp(count, 2 * line) + line;
  }

  /// An element of `queries` or `outputs`, which hold `[strip][row][query in strip]`.
  Ptr inStrips(Ptr start, const Expr &rows, emit::Operand row, Val position) const {
    Val within = position % stripWidth;
    return start +
           ((position - within) * frame.evaluate(rows) + e.constant(row) * stripWidth + within);
  }

  Ptr scoresAt(Val key, int64_t vector) const {
    return scores + (key * stripWidth + vector * lanes);
  }

  void start(const Point &head, const Span &block) {
    Val zero = e.constant(0, dtype, lanes);
    Val padded = (block.size() + (stripWidth - 1)) / stripWidth * stripWidth;
    auto fill = [&](Ptr start, emit::Operand begin, Val end, Val value) {
      e.loop(begin, end, lanes, [&](Val i) { (start + i).store(value); });
    };
    fill(outputs, 0, padded * frame.evaluate(columnStride), zero);
    fill(totals, 0, padded, zero);
    fill(largest, 0, padded, constantLike(zero, -infinity));
    // Lanes past the last query are computed and dropped. Stale memory there could be slow
    // denormals.
    Val rows = frame.evaluate(depthStride);
    fill(queries, block.size() / stripWidth * stripWidth * rows, padded * rows, zero);
    copyBlock(frame, head, attention.q, Span::whole(frame, attention.depth), block, lanes,
              [&](Val row, Val position) { return inStrips(queries, depthStride, row, position); });
  }

  void pack(const Point &head, const AttentionLayout::Matrix &matrix, const Span &span, Ptr target,
            const Expr &stride) {
    copyBlock(
        frame, head, matrix.value, span, Span::whole(frame, matrix.inner), lanes,
        [&](Val key, Val offset) { return target + (key * frame.evaluate(stride) + offset); });
  }

  /// Each strip prefetches its share of the next block's keys and values, before they are packed.
  void prefetchNextBlock(const Point &head, const Span &span, Val strip, const Span &block) {
    Val share = (block.size() + (blockKeys * stripWidth - 1)) / block.size();
    Val first = span.end + strip / stripWidth * share;
    Val end = minimum(first + share, frame.evaluate(attention.keyCount()));
    int64_t line = cacheLineBytes / sizeOf(dtype);
    e.loop(first, end, 1, [&](Val key) {
      for (const AttentionLayout::Matrix &matrix : {attention.keys, attention.values})
        e.loop(0, frame.lengthOf(matrix.inner), line, [&](Val offset) {
          head.at(attention.key, key).at(matrix.inner, offset).prefetch(matrix.value);
        });
    });
  }

  /// Pads the packed keys to one whole tile, if there are fewer of them than a tile has rows.
  void repeatLastKey(Val count) {
    Val stride = frame.evaluate(depthStride);
    e.loop(count * stride, tileRows * stride, lanes,
           [&](Val offset) { (keys + offset).store((keys + (offset - stride)).load(lanes)); });
  }

  /// The point of one of a strip's vectors, and which of its lanes are queries. A vector wholly
  /// past the block's end repeats the first vector, so that its first lane is a real query.
  std::pair<Point, Val> queriesAt(const Point &head, const Span &block, Val strip, int64_t vector) {
    Val first = block.begin + strip;
    Val position = select(first + vector * lanes < block.end, first + vector * lanes, first);
    return {head.along(query, {position, lanes, firstLanes(block.end - position, lanes)}),
            firstLanes(block.end - (first + vector * lanes), lanes)};
  }

  /// `span` without the keys at its end that no query of the strip sees.
  Span visibleKeys(const Point &head, const Span &block, Val strip, const Span &span) {
    emit::Masking masking(frame, attention);
    if (!masking.canHideSingleKeys())
      return span;
    SmallVector<std::tuple<Point, Val, Val>, 0> strips;
    for (int64_t vector = 0; vector < vectors; ++vector) {
      auto [point, isQuery] = queriesAt(head, block, strip, vector);
      point.hoist(attention.formula(), attention.dotOfScores());
      // A key is never hidden by its own lowest score, so the key that gives this bound is kept.
      Val least = maximum(masking.lowestScore(point.at(attention.key, span.begin)),
                          (largest + (strip + vector * lanes)).load(lanes));
      strips.emplace_back(point, isQuery, least);
    }
    Var end(span.end);
    e.loopWhile(
        [&] {
          Val isSeen = end.get() <= span.begin;
          for (auto &[point, isQuery, least] : strips) {
            Point last = point.at(attention.key, maximum(end.get() - 1, span.begin));
            isSeen = isSeen | anyLane(isQuery & ~masking.hidesKey(last, least));
          }
          return ~isSeen;
        },
        [&] { end.set(end.get() - 1); });
    Val wholeTile = minimum(span.begin + tileRows, span.end);
    return {span.index, span.begin,
            select(end.get() > span.begin, maximum(end.get(), wholeTile), span.begin)};
  }

  RegisterTile multiplyKeys(Val strip, Val firstKey) {
    Ptr packed = queries + strip * frame.evaluate(depthStride);
    Ptr first = keys + firstKey * frame.evaluate(depthStride);
    RegisterTile tile(e, dtype, lanes, tileRows, vectors);
    tile.accumulate(
        frame.lengthOf(attention.depth),
        [&](int64_t row, Val k) { return (first + k + frame.evaluate(row * depthStride)).load(); },
        [&](Val k, int64_t vector) {
          return (packed + k * stripWidth + vector * lanes).load(lanes);
        });
    return tile;
  }

  /// Returns each query's largest score so far. A NaN need not win here, since it reaches the sum
  /// through its own weight.
  SmallVector<Val> computeScores(const Point &head, const Span &block, Val strip,
                                 const Span &span) {
    Val first = block.begin + strip;
    // A mask that is stored with its keys contiguous is transposed a block at a time.
    Span stripSpan{query, first, minimum(first + stripWidth, block.end)};
    SmallVector<Value> given{attention.dotOfScores()};
    for (auto [load, target] : staged) {
      copyBlock(frame, head, load, span, stripSpan, lanes,
                [&](Val key, Val position) { return target + (key * stripWidth + position); });
      given.push_back(load);
    }

    SmallVector<Point, 0> points;
    SmallVector<Var> best;
    for (int64_t vector = 0; vector < vectors; ++vector) {
      points.push_back(queriesAt(head, block, strip, vector).first);
      points.back().hoist(attention.formula(), given);
      best.emplace_back((largest + (strip + vector * lanes)).load(lanes));
    }
    Val count = span.size();
    e.loop(0, count, tileRows, [&](Val next) {
      Val firstKey =
          maximum(minimum(next, count - tileRows), 0); // The last tile steps back to fit.
      multiplyKeys(strip, firstKey).forEach([&](int64_t row, int64_t vector, Val sum) {
        Val key = minimum(firstKey + row, count - 1);
        Point point = points[vector].at(attention.key, span.begin + key);
        point.set(attention.dotOfScores(), sum);
        for (auto [load, target] : staged)
          point.set(load, (target + (key * stripWidth + vector * lanes)).load(lanes));
        Val score = broadcast(point.get(attention.formula()), lanes);
        scoresAt(firstKey + row, vector).store(score);
        best[vector].set(maximum(score, best[vector].get()));
      });
    });
    return llvm::map_to_vector(best, std::mem_fn(&Var::get));
  }

  /// Turns the scores into weights, and returns the factor that earlier blocks' results shrink by.
  SmallVector<Val> exponentiate(Val strip, Val count, ArrayRef<Val> newLargest) {
    // An exponential is one long chain of dependent instructions. Written on the scores of several
    // keys at once, its steps come interleaved, and the processor need not look far ahead.
    int64_t width = keysAtOnce * stripWidth;
    Ptr staging = e.stackArray(dtype, width);
    SmallVector<Val> rescale;
    for (auto [vector, top] : llvm::enumerate(newLargest)) {
      Val shift = shiftFor(top);
      Ptr previous = largest + (strip + vector * lanes);
      rescale.push_back(expOfNonPositive(previous.load(lanes) - shift));
      previous.store(top);
      for (int64_t key = 0; key < keysAtOnce; ++key)
        (staging + (key * stripWidth + vector * lanes)).store(shift);
    }
    scoresAt(count, 0).store(e.constant(-infinity, dtype, width));

    Val shifts = staging.load(width);
    Var sums(e.constant(0, dtype, width));
    e.loop(0, count, keysAtOnce, [&](Val key) {
      Val weights = expOfNonPositive(scoresAt(key, 0).load(width) - shifts);
      scoresAt(key, 0).store(weights);
      sums.set(sums.get() + weights);
    });

    staging.store(sums.get());
    for (int64_t vector = 0; vector < vectors; ++vector) {
      Ptr total = totals + (strip + vector * lanes);
      Val sum = total.load(lanes) * rescale[vector];
      for (int64_t key = 0; key < keysAtOnce; ++key)
        sum = sum + (staging + (key * stripWidth + vector * lanes)).load(lanes);
      total.store(sum);
    }
    return rescale;
  }

  void multiplyValues(Val strip, Val count, ArrayRef<Val> rescale) {
    Ptr sums = outputs + strip * frame.evaluate(columnStride);
    auto multiply = [&](Val column, int64_t rows) {
      auto sumAt = [&](int64_t row, int64_t vector) {
        return sums + column * stripWidth + (row * stripWidth + vector * lanes);
      };
      RegisterTile tile(e, dtype, lanes, rows, vectors);
      tile.accumulate(
          count,
          [&](int64_t row, Val key) {
            return (values + column + key * frame.evaluate(valueStride) + row).load();
          },
          [&](Val key, int64_t vector) { return scoresAt(key, vector).load(lanes); });
      // Each block of keys is summed on its own, so that the error does not grow with each key.
      tile.forEach([&](int64_t row, int64_t vector, Val sum) {
        sumAt(row, vector).store(mulAdd(sumAt(row, vector).load(lanes), rescale[vector], sum));
      });
    };
    Expr columns = frame.extent(attention.column);
    Expr rest = mod(columns, tileRows);
    Val whole = frame.evaluate(columns - rest);
    e.loop(0, whole, tileRows, [&](Val column) { multiply(column, tileRows); });
    if (int64_t rows = rest.asConstant().value_or(1); rows > 0)
      e.loop(whole, frame.evaluate(columns), rows, [&](Val column) { multiply(column, rows); });
  }

  void finish(const Point &head, const Span &block) {
    Value result = attention.dotOfResult();
    Val stride = frame.evaluate(columnStride);
    e.loop(0, block.size(), lanes, [&](Val position) {
      Val total = (totals + position).load(lanes);
      Val reciprocal = 1 / total;
      Val isZero = hasZeroResult(frame, attention, total);
      e.loop(0, stride, lanes, [&](Val column) {
        SmallVector<Val> square;
        for (int64_t row = 0; row < lanes; ++row)
          square.push_back(select(
              isZero, 0,
              inStrips(outputs, columnStride, column + row, position).load(lanes) * reciprocal));
        for (auto [row, vector] : llvm::enumerate(transpose(square)))
          (finished + (stride * row + column)).store(vector);
      });

      e.loop(0, minimum(block.size() - position, lanes), 1, [&](Val row) {
        Point inRow = head.at(query, block.begin + position + row);
        inRow.hoist(attention.part().values(), result);
        forEachVector(Span::whole(frame, attention.column), lanes, [&](const Lanes &range) {
          Point point = inRow.along(attention.column, range);
          point.set(result, (finished + (row * stride + range.first)).load(lanes));
          point.store(attention.part().stores);
        });
      });
    });
  }

  Frame &frame;
  Memo memo;
  const KernelStructure &structure;
  const AttentionLayout &attention;
  Emitter &e;
  DType dtype;
  int64_t lanes, tileRows, stripWidth, vectors, blockQueries, blockKeys;
  unsigned query;
  Expr depthStride, columnStride, valueStride;

  // The task's queries, with their outputs so far, largest scores and sums of weights.
  Ptr queries, outputs, largest, totals;
  // For one block of keys.
  Ptr keys, values, scores;
  llvm::MapVector<Value, Ptr> staged;
  /// One vector of queries' outputs, as rows.
  Ptr finished;
};

} // namespace

KernelNeeds emitAttention(Frame &frame, const Attention &matched, AttentionScheduleAttr schedule) {
  const KernelStructure &structure = frame.structure;
  AttentionLayout attention(structure, matched);
  Expr heads = attention.headCount();
  Expr queries = attention.queryCount();
  // A query on its own costs about what one lane of a strip does, packing included.
  Expr areFew = isAtMost(queries, schedule.getLanes() - 1);
  if (structure.contiguityOf(attention.k, attention.depth) <= 0 ||
      structure.contiguityOf(attention.q, attention.depth) < 0 ||
      structure.contiguityOf(attention.v, attention.column) <= 0 || schedule.getLanes() == 1)
    areFew = 0;

  TaskList tasks(frame);
  Memo memo(frame);
  KernelNeeds needs;
  if (areFew != 0)
    needs = addSingleQueries(frame, tasks, attention, schedule.getLanes(), areFew);
  if (areFew != 1) {
    Expr size = AttentionGenerator::queriesInBlock(attention, schedule);
    tasks.add((1 - areFew) * heads * ceilDiv(queries, size), [&](Val task) {
      AttentionGenerator(frame, attention, schedule, memo).emit(task, size);
    });
  }
  needs.tasks = tasks.size();
  return needs;
}

} // namespace tw::cpu
