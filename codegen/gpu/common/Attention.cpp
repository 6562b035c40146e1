// Attention with an online softmax. A group takes a block of queries and of the values' columns.
//
//   for each block of keys that the mask does not hide:
//     scores  = queries · keysᵀ, through the kernel's formula          in registers
//     weights = exp(scores - largest so far)                           into shared memory
//     output  = output, rescaled to the new largest, + weights · values
//   divide by the sum of the weights, and run the epilogue

#include "codegen/emit/Masking.h"
#include "codegen/emit/Math.h"
#include "codegen/emit/Softmax.h"
#include "codegen/gpu/common/BlockProduct.h"
#include "codegen/gpu/common/GpuGenerators.h"

namespace tw::gpu {
namespace {

constexpr int64_t lanes = BlockProduct::lanes;

class AttentionGenerator {
public:
  AttentionGenerator(ThreadGroup &group, const Attention &matched,
                     GpuAttentionScheduleAttr schedule)
      : group(group), frame(group.frame), e(group.e), attention(frame.structure, matched),
        dtype(dtypeOf(attention.q)), block(schedule.getBlock()), tile(schedule.getTile()),
        blocks(group, dtype, block, schedule.getBlockK(), tile),
        weights(group.share(dtype, block * blocks.stride())), outputs(blocks.zeros()),
        keys(frame.evaluate(attention.keyCount())) {
    for (int64_t row = 0; row < tile; ++row) {
      largest.emplace_back(e.constant(-infinity, dtype));
      totals.emplace_back(e.constant(0, dtype));
    }
  }

  Expr emit() {
    unsigned query = frame.orUnit(attention.query);
    Expr queryBlocks = ceilDiv(attention.queryCount(), block);
    Expr columnBlocks = ceilDiv(frame.extent(attention.column), block);
    Val task = frame.task();
    BlockProduct::Side v{attention.v, attention.column,
                         takeCoordinate(frame, task, columnBlocks) * block};
    BlockProduct::Side q{attention.q, query, takeCoordinate(frame, task, queryBlocks) * block};
    Point head = Point(frame).at(attention.heads(), task);

    e.loop(0, keys, block, [&](Val firstKey) {
      // A hidden block gets loops of no steps, since some drivers mishandle a branch around
      // barriers.
      Val endKey = select(isVisible(head, q, firstKey), minimum(firstKey + block, keys), firstKey);
      Val depth = select(endKey > firstKey, frame.lengthOf(attention.depth), 0);
      BlockProduct::Sums scores = blocks.zeros();
      blocks.accumulate(scores, head, q, {attention.k, attention.key, firstKey}, attention.depth,
                        e.constant(0), depth);
      exponentiate(scores, applyFormula(scores, head, q, firstKey, endKey));
      // Each block of keys is summed on its own, so that the error does not grow with each key.
      BlockProduct::Sums ofBlock = blocks.zeros();
      blocks.accumulate(ofBlock, head, {nullptr, query, q.first, weights}, v, attention.key,
                        firstKey, endKey);
      for (auto [output, sum] : llvm::zip_equal(outputs, ofBlock))
        output.set(output.get() + sum.get());
    });

    SmallVector<Val> sums = group.combine(llvm::map_to_vector(totals, std::mem_fn(&Var::get)),
                                          blocks.threadsInRow(), std::plus());
    blocks.store(attention.part(), attention.dotOfResult(), head, q, v,
                 [&](int64_t row, int64_t vector) {
                   Val isZero = hasZeroResult(frame, attention, sums[row]);
                   return select(isZero, 0, at(outputs, row, vector).get() * (1 / sums[row]));
                 });
    return attention.headCount() * queryBlocks * columnBlocks;
  }

private:
  const Var &at(const BlockProduct::Sums &sums, int64_t row, int64_t vector) const {
    return sums[row * blocks.vectors() + vector];
  }

  Point queryAt(const Point &head, const BlockProduct::Side &q, int64_t row) const {
    return head.at(q.index,
                   minimum(q.first + blocks.rowOf(row), frame.evaluate(frame.extent(q.index) - 1)));
  }

  /// Calls `visit` with the thread's `vector` of keys and its mask, if that starts before `endKey`.
  void withKeys(const Point &inRow, Val firstKey, Val endKey, int64_t vector,
                llvm::function_ref<void(Point, Val)> visit) const {
    Val key = firstKey + blocks.columnOf(vector);
    e.when(key < endKey, [&] {
      Val isKey = firstLanes(endKey - key, lanes);
      bool isWhole = exactDiv(attention.keyCount(), lanes).has_value();
      visit(inRow.along(attention.key, {key, lanes, isWhole ? Val() : isKey}), isKey);
    });
  }

  /// Whether any of the group's queries sees a key of the block.
  Val isVisible(const Point &head, const BlockProduct::Side &q, Val firstKey) {
    emit::Masking masking(frame, attention);
    if (!masking.canHideSingleKeys())
      return e.constant(1, DType::Bool);
    Var seen(e.constant(0, dtype));
    for (int64_t row = 0; row < tile; ++row)
      for (int64_t vector = 0; vector < blocks.vectors(); ++vector)
        withKeys(queryAt(head, q, row), firstKey, keys, vector, [&](const Point &point, Val isKey) {
          Val isSeen = anyLane(isKey & ~masking.hidesKey(point, largest[row].get()));
          seen.set(select(isSeen, 1, seen.get()));
        });
    return group.combine({seen.get()}, group.size, emit::maximum).front() > 0;
  }

  /// Rewrites the scores in place, and returns each query's largest so far. A NaN never wins, since
  /// it reaches the sum through its own weight.
  SmallVector<Val> applyFormula(const BlockProduct::Sums &scores, const Point &head,
                                const BlockProduct::Side &q, Val firstKey, Val endKey) {
    SmallVector<Val> best;
    for (int64_t row = 0; row < tile; ++row) {
      Point inRow = queryAt(head, q, row);
      Val top = broadcast(largest[row].get(), lanes);
      for (int64_t vector = 0; vector < blocks.vectors(); ++vector) {
        const Var &score = at(scores, row, vector);
        Val product = score.get();
        score.set(-infinity);
        withKeys(inRow, firstKey, endKey, vector, [&](Point point, Val isKey) {
          point.set(attention.dotOfScores(), product);
          score.set(select(isKey, point.get(attention.formula()), -infinity));
        });
        top = maximum(score.get(), top);
      }
      best.push_back(reduceLanes(top, emit::maximum));
    }
    return group.combine(best, blocks.threadsInRow(), emit::maximum);
  }

  void exponentiate(const BlockProduct::Sums &scores, ArrayRef<Val> newLargest) {
    for (int64_t row = 0; row < tile; ++row) {
      Val shift = shiftFor(newLargest[row]);
      Val rescale = expOfNonPositive(largest[row].get() - shift);
      largest[row].set(newLargest[row]);
      Val total = totals[row].get() * rescale;
      for (int64_t vector = 0; vector < blocks.vectors(); ++vector) {
        Val weight = expOfNonPositive(at(scores, row, vector).get() - shift);
        total = total + reduceLanes(weight, std::plus());
        at(outputs, row, vector).set(at(outputs, row, vector).get() * rescale);
        Ptr target = weights + (blocks.columnOf(vector) * blocks.stride() + blocks.rowOf(row));
        for (int64_t lane = 0; lane < lanes; ++lane)
          (target + lane * blocks.stride()).store(laneOf(weight, lane));
      }
      totals[row].set(total);
    }
  }

  ThreadGroup &group;
  Frame &frame;
  GpuEmitter &e;
  AttentionLayout attention;
  DType dtype;
  int64_t block, tile;
  BlockProduct blocks;
  /// `[key][query]`
  Ptr weights;
  BlockProduct::Sums outputs;
  Val keys;
  /// For each of the thread's queries: the largest score, and the thread's part of the weights'
  /// sum.
  SmallVector<Var> largest, totals;
};

} // namespace

Expr emitAttention(ThreadGroup &group, const Attention &attention,
                   GpuAttentionScheduleAttr schedule) {
  return AttentionGenerator(group, attention, schedule).emit();
}

} // namespace tw::gpu
