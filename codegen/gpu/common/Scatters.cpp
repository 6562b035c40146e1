// Scatters. A short row of updates stays with one thread. A long one is sorted by the element that
// each update changes, so that those which collide form a segment, still in their order:
//
//   without a function     the last update of each segment is stored
//   with one               the thread of each segment's first update applies them all
//
// That thread goes through at most two pieces of 32 updates one by one. An earlier stage has
// totalled the segment's part of each further piece, unless that would change more than the last
// bits. No stage needs an atomic.

#include "codegen/emit/Scalars.h"
#include "codegen/emit/Total.h"
#include "codegen/gpu/common/GpuGenerators.h"
#include "codegen/gpu/common/RowSorter.h"

namespace tw::gpu {
namespace {

constexpr int64_t pieceSize = 32;
/// Enough to fill a large GPU. Most places start no segment, so past this a thread takes several.
constexpr int64_t wantedThreads = 1 << 17, mostPlacesInThread = 8;
/// Small groups, since each lasts as long as its longest segment.
constexpr int64_t applyingThreads = 64;

/// A product of floats may overflow in another order, and a 16-bit sum stops growing in this one.
bool totalsPieces(UpdateOp op) {
  DType dtype = dtypeOf(op.getValue());
  return op.getFn() && !(op.getFn() == Fn::Mul && isFloat(dtype)) &&
         !(op.getFn() == Fn::Add && isHalf(dtype));
}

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
        wide(arithmeticTypeOf(dtypeOf(op.getValue()))), keyType(narrowestKey()),
        nowhere(keyType == DType::I64 ? INT64_MAX : INT32_MAX),
        sorter(group, schedule, keyType, {volume(lists), steps, steps}),
        sorted(frame, keyType, volume(lists) * steps),
        totals(frame.allocate(wide, totalsPieces(op) ? volume(walk.rows) * pieces : 0)) {}

  Expr emitSort(int stage) {
    auto keyAt = [&](Val list, Val step) {
      auto [shift, isValid] = Point(frame).at(lists, list).at(walk.over, step).shiftOf(op);
      return convert(isValid ? select(isValid, shift, nowhere) : shift, keyType);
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
        Var total(updateAt(job, job.entries.get(first).step));
        forEachInSegment(job, key, first + 1, first + pieceSize, 1,
                         [&](Val, Val step, Val isInside) {
                           Val next = applyFn(fn(), total.get(), updateAt(job, step));
                           total.set(select(isInside, next, total.get()));
                         });
        totalOf(job, piece).store(total.get());
      });
    });
  }

  Expr emitUpdates() {
    Expr places = op.getFn()
                      ? min(max(floorDiv(volume(walk.rows) * steps, lanes * wantedThreads), 1),
                            mostPlacesInThread)
                      : 1;
    return forEachJob(ceilDiv(steps, places), [&](const Job &job, Val number) {
      Val first = number * frame.evaluate(places);
      e.loop(first, minimum(first + frame.evaluate(places), frame.evaluate(steps)), 1,
             [&](Val place) { updateFrom(job, place); });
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

  DType narrowestKey() {
    Expr span = 0;
    for (auto [size, stride] : llvm::zip_equal(op.getSizes(), op.getStrides()))
      span += size * max(stride, -stride);
    return provablyAtMost(span, INT32_MAX) ? DType::I32 : DType::I64;
  }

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

  Val updateAt(const Job &job, Val step) {
    return broadcast(convert(job.row.at(walk.over, step).get(op.getValue()), wide), lanes);
  }

  /// Visits places from `begin` up to `end` while they have `key`. They come several at a time, so
  /// that their loads are in flight together; one that is not inside repeats the first of those.
  void forEachInSegment(const Job &job, Val key, Val begin, Val end, int64_t stride,
                        llvm::function_ref<void(Val place, Val step, Val isInside)> visit) const {
    constexpr int64_t atOnce = 8;
    Val limit = minimum(end, frame.evaluate(steps));
    auto entryAt = [&](Val place) { return job.entries.get(minimum(place, limit - 1)); };
    auto belongs = [&](Val place) { return (place < limit) & eq(entryAt(place).key, key); };
    Var next(begin);
    Var goesOn(belongs(begin));
    e.loopWhile([&] { return goesOn.get(); },
                [&] {
                  Val first = next.get();
                  next.set(first + atOnce * stride);
                  goesOn.set(belongs(next.get()));
                  for (int64_t ahead = 0; ahead < atOnce * stride; ahead += stride) {
                    Val isInside = belongs(first + ahead);
                    visit(select(isInside, first + ahead, first),
                          select(isInside, entryAt(first + ahead).step, entryAt(first).step),
                          isInside);
                  }
                });
  }

  void updateFrom(const Job &job, Val place) {
    emit::Entry entry = job.entries.get(place);
    Point point = job.row.at(walk.over, entry.step);
    Val neighbour = op.getFn() ? place - 1 : place + 1;
    Val exists = (neighbour >= 0) & (neighbour < frame.evaluate(steps));
    Val differs = ne(job.entries.keyOf(select(exists, neighbour, place)), entry.key);
    e.when((~exists | differs) & ne(entry.key, nowhere), [&] {
      Ptr target = point.targetOf(op, widen(entry.key));
      target.store(op.getFn() ? applySegment(job, place, entry.key, target.load(lanes))
                              : broadcast(Point(point).get(op.getValue()), lanes));
    });
    point.store(walk.stores);
  }

  /// The element `old` after the updates of the segment that starts at `first`.
  Val applySegment(const Job &job, Val first, Val key, Val old) {
    Val totalled = totalsPieces(op) ? ((first + (pieceSize - 1)) / pieceSize + 1) * pieceSize
                                    : frame.evaluate(steps);
    Var element(convert(old, wide));
    forEachInSegment(job, key, first, totalled, 1, [&](Val, Val step, Val isInside) {
      Val next = convert(applyFn(fn(), element.get(), updateAt(job, step)), old.dtype());
      element.set(select(isInside, convert(next, wide), element.get()));
    });
    if (!totalsPieces(op))
      return convert(element.get(), old.dtype());
    emit::Total total(fn(), element.get(), pieces);
    forEachInSegment(
        job, key, totalled, frame.evaluate(steps), pieceSize, [&](Val place, Val, Val isInside) {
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
  DType wide, keyType;
  /// The key of an update whose index is out of range.
  int64_t nowhere;
  RowSorter sorter;
  /// `[list][place]`
  emit::Entries sorted;
  /// `[list][piece][other]`
  Ptr totals;
};

/// A thread takes a whole row, or one step where their order does not matter.
Expr emitUnsorted(ThreadGroup &group, const Walk &walk) {
  const Frame &frame = group.frame;
  Expr rows = frame.structure.space.volume(walk.rows);
  Expr steps = frame.structure.space.volume(walk.over);
  Expr threads = walk.isUnordered() ? rows * steps : rows;
  group.withItem(frame.task(), threads, [&](Val row) {
    Val first = walk.isUnordered() ? takeCoordinate(frame, row, steps) : group.e.constant(0);
    emit::emitUpdates(walk, {Point(frame).at(walk.rows, row), first,
                             walk.isUnordered() ? first + 1 : frame.evaluate(steps)});
  });
  return group.groupsFor(threads);
}

} // namespace

Generator scatterGenerator(const KernelStructure &structure, const Walk &walk,
                           GpuWalkScheduleAttr schedule) {
  if (schedule.getPieces() == 1)
    return {{schedule.getThreads()},
            [=](ThreadGroup &group, int) { return emitUnsorted(group, walk); }};
  int sorting = RowSorter::stagesFor(structure.space.volume(walk.over), schedule);
  int stages = sorting + (totalsPieces(cast<UpdateOp>(walk.op)) ? 2 : 1);
  SmallVector<int64_t, 2> sizes(sorting, schedule.getThreads());
  sizes.resize(stages, std::min(applyingThreads, schedule.getThreads()));
  return {sizes, [=](ThreadGroup &group, int stage) {
            SortedScatter scatter(group, walk, schedule);
            if (stage < sorting)
              return scatter.emitSort(stage);
            return stage + 1 < stages ? scatter.emitTotals() : scatter.emitUpdates();
          }};
}

} // namespace tw::gpu
