// Scatters, scans and sorts. A thread takes one row, or one piece of it, and neighbouring threads
// take neighbouring rows. Pieces meet in scratch memory, between two stages:
//
//            first stage                         second stage
//   scan     total the piece                     start from the earlier pieces' totals, and scan it
//   sort     select the piece's first entries    for one such entry, count those before it in each
//                                                piece by bisection: that is its place
//
// A scan in very many pieces has a stage between those two, which totals bundles of pieces.

#include "codegen/emit/Ranking.h"
#include "codegen/emit/Scalars.h"
#include "codegen/emit/Total.h"
#include "codegen/gpu/common/GpuGenerators.h"

namespace tw::gpu {
namespace {

/// A shorter piece would take less time than its part in the second stage.
constexpr int64_t shortestPiece = 32;
/// The most totals of each kind, pieces' or bundles', that a piece of a scan has to add up.
constexpr int64_t piecesInBundle = 256;
/// Rows get more pieces than one bundle only until there are this many threads.
constexpr int64_t wantedThreads = piecesInBundle * piecesInBundle;

class WalkGenerator {
public:
  WalkGenerator(ThreadGroup &group, const Walk &walk, int64_t mostPieces)
      : group(group), frame(group.frame), e(group.e), walk(walk),
        rows(frame.structure.space.volume(walk.rows)),
        steps(frame.structure.space.volume(walk.over)),
        pieceSize(
            max(ceilDiv(steps, min(max(floorDiv(wantedThreads, rows), piecesInBundle), mostPieces)),
                shortestPiece)),
        pieces(mostPieces == 1 ? 1 : ceilDiv(steps, pieceSize)),
        places(min(frame.structure.space.volume(walk.stored), steps)),
        runSize(min(places, pieceSize)) {}

  Expr emitUpdate() {
    return forEachPiece(1, [&](const Job &job) { emitUpdates(walk, job.stretch); });
  }

  Expr emitScan(PrefixOp op, int stage, int stages) {
    Val empty = e.identityFor(op);
    Expr bundles = stages == 3 ? floorDiv(pieces, piecesInBundle) : 0;
    // Both are `[piece or bundle][row]`. Only whole bundles are needed.
    Ptr ofPieces = frame.allocate(empty.dtype(), pieces * rows);
    Ptr ofBundles = frame.allocate(empty.dtype(), bundles * rows);
    auto at = [&](Ptr totals, Val number, Val row) {
      return totals + (number * frame.evaluate(rows) + row);
    };
    auto sum = [&](Ptr totals, Val row, Val begin, Val end) {
      emit::Total total(op.getFn(), empty, min(pieces, piecesInBundle));
      e.loop(begin, end, 1, [&](Val number) { total.add(at(totals, number, row).load()); });
      return total.get();
    };

    if (stage + 1 == stages)
      return forEachPiece(1, [&](const Job &job) {
        Val bundle = job.piece / piecesInBundle;
        Val before = sum(ofPieces, job.row, bundle * piecesInBundle, job.piece);
        if (bundles != 0)
          before = applyFn(op.getFn(), sum(ofBundles, job.row, e.constant(0), bundle), before);
        emitPrefix(walk, job.stretch, pieceSize, before);
      });
    if (stage == 0)
      return forEachPiece(1, [&](const Job &job) {
        Walk silent = walk;
        silent.stores.clear();
        at(ofPieces, job.piece, job.row).store(emitPrefix(silent, job.stretch, pieceSize));
      });
    group.withItem(frame.task(), bundles * rows, [&](Val bundle) {
      Val row = takeCoordinate(frame, bundle, rows);
      Val first = bundle * piecesInBundle;
      at(ofBundles, bundle, row).store(sum(ofPieces, row, first, first + piecesInBundle));
    });
    return group.groupsFor(bundles * rows);
  }

  Expr emitSort(OrderOp op, bool isLastStage) {
    emit::Entries runs(frame, op, rows * pieces * runSize);
    auto runOf = [&](const Job &job, Val piece) {
      return runs.from((job.row * frame.evaluate(pieces) + piece) * frame.evaluate(runSize));
    };
    if (!isLastStage)
      return forEachPiece(min(runSize, 1), [&](const Job &job) {
        selectFirst(frame, walk, job.stretch, lengthOfRun(job.piece), runOf(job, job.piece));
      });
    return forEachPiece(runSize, [&](const Job &job) {
      e.when(job.member < lengthOfRun(job.piece), [&] {
        emit::Entry entry = runOf(job, job.piece).get(job.member);
        Var place(e.constant(0));
        Var piece(e.constant(0));
        auto isWanted = [&] { return place.get() < frame.evaluate(places); };
        e.loopWhile([&] { return (piece.get() < frame.evaluate(pieces)) & isWanted(); },
                    [&] {
                      Val at = piece.get();
                      place.set(place.get() + countBefore(entry, runOf(job, at), lengthOfRun(at)));
                      piece.set(at + 1);
                    });
        e.when(isWanted(), [&] { storePlace(walk, job.stretch.row, place.get(), entry.step); });
      });
    });
  }

private:
  struct Job {
    Val row, piece;
    /// The thread's number among those of the piece.
    Val member;
    emit::Stretch stretch;
  };

  /// Gives each piece of each row `threads` threads, and returns the number of groups.
  Expr forEachPiece(const Expr &threads, llvm::function_ref<void(const Job &)> body) {
    Expr count = rows * pieces * threads;
    group.withItem(frame.task(), count, [&](Val number) {
      Val row = takeCoordinate(frame, number, rows);
      Val piece = takeCoordinate(frame, number, pieces);
      Val begin = piece * frame.evaluate(pieceSize);
      body({row, piece, number, {Point(frame).at(walk.rows, row), begin, begin + lengthOf(piece)}});
    });
    return group.groupsFor(count);
  }

  Val lengthOf(Val piece) const {
    Val size = frame.evaluate(pieceSize);
    return minimum(size, frame.evaluate(steps) - piece * size);
  }

  Val lengthOfRun(Val piece) const { return minimum(lengthOf(piece), frame.evaluate(runSize)); }

  Val countBefore(const emit::Entry &entry, const emit::Entries &run, Val length) const {
    Var low(e.constant(0));
    Var high(length);
    e.loopWhile([&] { return low.get() < high.get(); },
                [&] {
                  Val middle = (low.get() + high.get()) >> 1;
                  Val isBefore = run.get(middle).precedes(entry);
                  low.set(select(isBefore, middle + 1, low.get()));
                  high.set(select(isBefore, high.get(), middle));
                });
    return low.get();
  }

  ThreadGroup &group;
  Frame &frame;
  GpuEmitter &e;
  const Walk &walk;
  Expr rows, steps, pieceSize, pieces;
  /// For a sort: how many entries a row gives, and how many a piece may.
  Expr places, runSize;
};

} // namespace

int stagesOf(const Walk &walk, GpuWalkScheduleAttr schedule) {
  if (isa<PrefixOp>(walk.op) && schedule.getPieces() > piecesInBundle)
    return 3;
  return isa<OrderOp>(walk.op) || schedule.getPieces() > 1 ? 2 : 1;
}

Expr emitWalk(ThreadGroup &group, const Walk &walk, GpuWalkScheduleAttr schedule, int stage) {
  WalkGenerator generator(group, walk, schedule.getPieces());
  bool isLastStage = stage + 1 == stagesOf(walk, schedule);
  if (auto prefix = dyn_cast<PrefixOp>(walk.op))
    return generator.emitScan(prefix, stage, stagesOf(walk, schedule));
  if (auto order = dyn_cast<OrderOp>(walk.op))
    return generator.emitSort(order, isLastStage);
  return generator.emitUpdate();
}

} // namespace tw::gpu
