// Scatters. A short row of updates stays with one thread. A long one is sorted by the element that
// each update changes, so that those which collide form a segment, still in their order:
//
//   without a function     the last update of each segment is stored
//   with one               the thread of each segment's first update applies them all
//
// That thread goes through at most two pieces of 32 updates one by one. An earlier stage has
// totalled the segment's part of each further piece. No stage needs an atomic.

#include "codegen/emit/Scalars.h"
#include "codegen/emit/Total.h"
#include "codegen/gpu/common/GpuGenerators.h"
#include "codegen/gpu/common/RowSorter.h"

namespace tw::gpu {
namespace {

constexpr int64_t pieceSize = 32;
/// The key of an update whose index is out of range.
constexpr int64_t nowhere = INT64_MAX;

class SortedScatter {
public:
  SortedScatter(ThreadGroup &group, const Walk &walk, GpuWalkScheduleAttr schedule)
      : group(group), frame(group.frame), e(group.e), walk(walk), op(cast<UpdateOp>(walk.op)),
        lists(indicesOfLists()), others(walk.rows - lists),
        laneIndex(walk.laneIndex(frame.structure)),
        lanes(laneIndex && laneIndex == others.list().back() &&
                      exactDiv(frame.extent(*laneIndex), 4)
                  ? 4
                  : 1),
        steps(volume(walk.over)), pieces(ceilDiv(steps, pieceSize)),
        wide(arithmeticTypeOf(dtypeOf(op.getValue()))),
        sorter(group, schedule, DType::I64, {volume(lists), steps, steps}),
        sorted(frame, DType::I64, volume(lists) * steps),
        totals(frame.allocate(wide, op.getFn() ? volume(walk.rows) * pieces : 0)) {}

  Expr emitSort(int stage) {
    auto keyAt = [&](Val list, Val step) {
      auto [shift, isValid] = Point(frame).at(lists, list).at(walk.over, step).shiftOf(op);
      return isValid ? select(isValid, shift, nowhere) : shift;
    };
    auto keep = [&](Val list, Val place, const emit::Entry &entry) {
      sorted.set(list * frame.evaluate(steps) + place, entry);
    };
    return min(volume(others), 1) * sorter.emitStage(stage, keyAt, keep);
  }

  /// Totals the first segment of each piece, if that segment also fills the piece before.
  Expr emitTotals() {
    return forEachJob(pieces, [&](const Job &job, Val piece) {
      Val first = piece * pieceSize;
      Val key = job.entries.keyOf(first);
      e.when((piece > 0) & eq(job.entries.keyOf(maximum(first - pieceSize, 0)), key), [&] {
        Var total(updateAt(job, first));
        forEachInSegment(job, key, first + 1, first + pieceSize, 1, [&](Val place, Val isInside) {
          Val next = applyFn(fn(), total.get(), updateAt(job, place));
          total.set(select(isInside, next, total.get()));
        });
        totalOf(job, piece).store(total.get());
      });
    });
  }

  Expr emitUpdates() {
    return forEachJob(steps, [&](const Job &job, Val place) {
      emit::Entry entry = job.entries.get(place);
      Point point = job.row.at(walk.over, entry.step);
      Val neighbour = op.getFn() ? place - 1 : place + 1;
      Val exists = (neighbour >= 0) & (neighbour < frame.evaluate(steps));
      Val differs = ne(job.entries.keyOf(select(exists, neighbour, place)), entry.key);
      e.when((~exists | differs) & ne(entry.key, nowhere), [&] {
        Ptr target = point.targetOf(op, entry.key);
        target.store(op.getFn() ? applySegment(job, place, entry.key, target.load(lanes))
                                : broadcast(Point(point).get(op.getValue()), lanes));
      });
      point.store(walk.stores);
    });
  }

private:
  /// One row, or a vector of rows that share their indices.
  struct Job {
    Point row;
    emit::Entries entries;
    /// Its total of the first piece.
    Ptr totals;
  };

  Expr volume(IndexSet indices) const { return frame.structure.space.volume(indices); }
  Fn fn() const { return UpdateOp(op).getFn().value_or(Fn::Add); }

  IndexSet indicesOfLists() {
    IndexSet indices;
    for (Value index : op.getIndices())
      indices |= frame.structure.indicesOf(index);
    return indices & walk.rows;
  }

  /// Gives each row `count` threads, and returns the number of groups.
  Expr forEachJob(const Expr &count, llvm::function_ref<void(const Job &, Val)> body) const {
    Expr vectors = exactDiv(volume(others), lanes).value_or(0);
    Expr threads = volume(lists) * count * vectors;
    group.withItem(frame.task(), threads, [&](Val list) {
      Val other = takeCoordinate(frame, list, vectors) * lanes;
      Val member = takeCoordinate(frame, list, count);
      Point row = Point(frame).at(lists, list).at(others, other);
      if (laneIndex && lanes > 1)
        row = row.along(*laneIndex, {row.scalar(Expr::index(*laneIndex)), lanes, {}});
      body({row, sorted.from(list * frame.evaluate(steps)),
            totals + (list * frame.evaluate(pieces * volume(others)) + other)},
           member);
    });
    return group.groupsFor(threads);
  }

  Ptr totalOf(const Job &job, Val piece) const {
    return job.totals + piece * frame.evaluate(volume(others));
  }

  Val updateAt(const Job &job, Val place) {
    Point point = job.row.at(walk.over, job.entries.get(place).step);
    return broadcast(convert(point.get(op.getValue()), wide), lanes);
  }

  /// Visits places from `begin` up to `end` while they have `key`. They come four at a time, so
  /// that their loads are in flight together; one that is not inside repeats the first of its four.
  void forEachInSegment(const Job &job, Val key, Val begin, Val end, int64_t stride,
                        llvm::function_ref<void(Val place, Val isInside)> visit) const {
    constexpr int64_t atOnce = 4;
    Val limit = minimum(end, frame.evaluate(steps));
    auto belongs = [&](Val place) {
      return (place < limit) & eq(job.entries.keyOf(minimum(place, limit - 1)), key);
    };
    Var next(begin);
    e.loopWhile([&] { return belongs(next.get()); },
                [&] {
                  Val first = next.get();
                  for (int64_t ahead = 0; ahead < atOnce * stride; ahead += stride) {
                    Val isInside = belongs(first + ahead);
                    visit(select(isInside, first + ahead, first), isInside);
                  }
                  next.set(first + atOnce * stride);
                });
  }

  /// The element `old` after the updates of the segment that starts at `first`.
  Val applySegment(const Job &job, Val first, Val key, Val old) {
    Val totalled = ((first + (pieceSize - 1)) / pieceSize + 1) * pieceSize;
    Var element(convert(old, wide));
    forEachInSegment(job, key, first, totalled, 1, [&](Val place, Val isInside) {
      Val next = convert(applyFn(fn(), element.get(), updateAt(job, place)), old.dtype());
      element.set(select(isInside, convert(next, wide), element.get()));
    });
    emit::Total total(fn(), element.get(), pieces);
    forEachInSegment(
        job, key, totalled, frame.evaluate(steps), pieceSize, [&](Val place, Val isInside) {
          Val ofPiece = totalOf(job, place / pieceSize).load(lanes);
          total.add([&](Val sum) { return select(isInside, applyFn(fn(), sum, ofPiece), sum); });
        });
    // A compensated sum of nothing would turn -0 into 0.
    return convert(select(eq(total.get(), element.get()), element.get(), total.get()), old.dtype());
  }

  ThreadGroup &group;
  Frame &frame;
  GpuEmitter &e;
  const Walk &walk;
  UpdateOp op;
  /// The rows' indices: those that select a list of indices to sort, and the rest.
  IndexSet lists, others;
  std::optional<unsigned> laneIndex;
  int64_t lanes;
  Expr steps, pieces;
  DType wide;
  RowSorter sorter;
  /// `[list][place]`
  emit::Entries sorted;
  /// `[list][piece][other]`
  Ptr totals;
};

Expr emitWholeRows(ThreadGroup &group, const Walk &walk) {
  const Frame &frame = group.frame;
  Expr rows = frame.structure.space.volume(walk.rows);
  group.withItem(frame.task(), rows, [&](Val row) {
    emit::emitUpdates(walk, {Point(frame).at(walk.rows, row), group.e.constant(0),
                             frame.evaluate(frame.structure.space.volume(walk.over))});
  });
  return group.groupsFor(rows);
}

} // namespace

Generator scatterGenerator(const KernelStructure &structure, const Walk &walk,
                           GpuWalkScheduleAttr schedule) {
  if (schedule.getPieces() == 1)
    return {{schedule.getThreads()},
            [=](ThreadGroup &group, int) { return emitWholeRows(group, walk); }};
  int sorting = RowSorter::stagesFor(structure.space.volume(walk.over), schedule);
  int stages = sorting + (cast<UpdateOp>(walk.op).getFn() ? 2 : 1);
  return {SmallVector<int64_t, 2>(stages, schedule.getThreads()),
          [=](ThreadGroup &group, int stage) {
            SortedScatter scatter(group, walk, schedule);
            if (stage < sorting)
              return scatter.emitSort(stage);
            return stage + 1 < stages ? scatter.emitTotals() : scatter.emitUpdates();
          }};
}

} // namespace tw::gpu
