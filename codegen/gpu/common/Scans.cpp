// Scans. Some threads share each piece of a row, and go through it a tile at a time:
//
//   carry = the total of the row's earlier pieces, which a first stage has left
//   for each tile:
//     each thread scans its own vector, and the threads scan their totals
//     store, and add the tile to the carry
//
// With one thread for each piece, neighbouring threads take neighbouring rows.

#include "codegen/emit/Scalars.h"
#include "codegen/emit/Total.h"
#include "codegen/gpu/common/GpuGenerators.h"

namespace tw::gpu {
namespace {

/// As many as a large GPU runs at once.
constexpr int64_t wantedThreads = 1 << 18;
/// A shorter piece would take less time than its part in the other stage.
constexpr int64_t fewestTiles = 2, fewestSteps = 32;

class ScanGenerator {
public:
  ScanGenerator(ThreadGroup &group, const Walk &walk, GpuWalkScheduleAttr schedule)
      : group(group), frame(group.frame), e(group.e), walk(walk), op(cast<PrefixOp>(walk.op)),
        along(frame.join(walk.over)), rowThreads(schedule.getRowThreads()),
        lanes(walk.over.size() == 1 ? 4 : 1), tile(rowThreads * lanes),
        rows(frame.structure.space.volume(walk.rows)), steps(frame.extent(along)),
        pieceSize(schedule.getPieces() == 1 ? steps : sizeOfPieces(schedule.getPieces())),
        pieces(schedule.getPieces() == 1 ? 1 : max(ceilDiv(steps, pieceSize), 1)),
        isSplit(min(pieces - 1, 1)), empty(e.identityFor(op)),
        totals(frame.allocate(empty.dtype(), isSplit * pieces * rows)) {
    // Threads past the last job must still meet the barriers, so they repeat it and store nothing.
    Val job = frame.task() * (group.size / rowThreads) + group.thread / rowThreads;
    member = group.thread & (rowThreads - 1);
    isReal = job < frame.evaluate(rows * pieces);
    piece = minimum(job, frame.evaluate(rows * pieces - 1));
    row = takeCoordinate(frame, piece, rows);
  }

  Expr emitTotals() {
    emit::Total total(op.getFn(), broadcast(empty, lanes), pieceSize);
    forEachTile([&](Point &, Val elements, Val) { total.add(elements); });
    Val whole = group.combine({reduceLanes(total.get(), with)}, rowThreads, with).front();
    e.when(isReal & eq(member, 0), [&] { totalOf(piece).store(whole); });
    return isSplit * groups();
  }

  Expr emitScan() {
    // The piece is totalled on its own, since small steps would vanish beside a large start.
    Val start = pieces == 1 ? empty : totalOfEarlierPieces();
    emit::Total carry(op.getFn(), empty, pieceSize);
    forEachTile([&](Point &point, Val elements, Val isInside) {
      SmallVector<Val> running{empty};
      for (int64_t lane = 0; lane < lanes; ++lane)
        running.push_back(with(running.back(), laneOf(elements, lane)));
      Val before = empty;
      Val ofTile = group.scan(running.back(), before, rowThreads, with);
      Val own = vectorOf(ArrayRef(running).slice(op.getExclusive() ? 0 : 1, lanes));
      point.set(op, with(start, with(carry.get(), with(before, own))));
      e.when(isReal & isInside, [&] { point.store(walk.stores); });
      carry.add(ofTile);
    });
    return groups();
  }

private:
  Expr sizeOfPieces(int64_t mostPieces) const {
    Expr wanted = min(max(floorDiv(wantedThreads, rows * rowThreads), 1), mostPieces);
    return max(roundUp(ceilDiv(steps, wanted), tile), std::max(fewestTiles * tile, fewestSteps));
  }

  Expr groups() const { return min(steps, 1) * ceilDiv(rows * pieces, group.size / rowThreads); }

  Ptr totalOf(Val number) const { return totals + (number * frame.evaluate(rows) + row); }

  Val totalOfEarlierPieces() {
    emit::Total total(op.getFn(), empty, pieces);
    group.forEachInBatches(member, piece, e.constant(rowThreads), 4, [&](ThreadGroup::Batch batch) {
      for (auto [number, isInside] : batch)
        total.add(select(isInside, totalOf(number).load(), empty));
    });
    return group.combine({total.get()}, rowThreads, with).front();
  }

  /// `visit` gets the thread's vector, its elements, which past the row's end change no total, and
  /// whether it starts inside the row. All threads of the group make as many visits.
  void forEachTile(llvm::function_ref<void(Point &, Val elements, Val isInside)> visit) {
    Point inRow = Point(frame).at(walk.rows, row);
    inRow.hoist(op.getInput());
    Val begin = piece * frame.evaluate(pieceSize) + member * lanes;
    e.loop(0, frame.evaluate(min(pieceSize, steps)), tile, [&](Val done) {
      Val isInside = begin + done < frame.evaluate(steps);
      Val first = select(isInside, begin + done, 0);
      Val mask = exactDiv(steps, lanes) ? Val() : firstLanes(frame.evaluate(steps) - first, lanes);
      Point point = inRow.along(along, {first, lanes, mask});
      Val elements = broadcast(point.get(op.getInput()), lanes);
      visit(point, select(mask ? mask & isInside : isInside, elements, empty), isInside);
    });
  }

  ThreadGroup &group;
  Frame &frame;
  GpuEmitter &e;
  const Walk &walk;
  PrefixOp op;
  std::function<Val(Val, Val)> with = [fn = op.getFn()](Val lhs, Val rhs) {
    return applyFn(fn, lhs, rhs);
  };
  unsigned along;
  int64_t rowThreads, lanes, tile;
  /// `isSplit` is 1 if a row has several pieces, and otherwise 0.
  Expr rows, steps, pieceSize, pieces, isSplit;
  Val empty;
  /// `[piece][row]`
  Ptr totals;
  /// The thread's job, and its place among those that share it.
  Val row, piece, member, isReal;
};

} // namespace

Generator scanGenerator(const Walk &walk, GpuWalkScheduleAttr schedule) {
  int stages = schedule.getPieces() > 1 ? 2 : 1;
  return {SmallVector<int64_t, 2>(stages, schedule.getThreads()),
          [=](ThreadGroup &group, int stage) {
            ScanGenerator generator(group, walk, schedule);
            return stage + 1 < stages ? generator.emitTotals() : generator.emitScan();
          }};
}

} // namespace tw::gpu
