// Scatters, scans and sorts. A thread takes one row, or one piece of it, and neighbouring threads
// take neighbouring rows. Pieces meet in scratch memory, between two stages:
//
//            first stage                         second stage
//   scan     total the piece                     start from the earlier pieces' totals, and scan it
//   sort     select the piece's first entries    for one such entry, count those before it in each
//                                                piece by bisection: that is its place

#include "codegen/emit/Ranking.h"
#include "codegen/emit/Scalars.h"
#include "codegen/gpu/generators/Generators.h"

namespace tw::gpu {
namespace {

/// A shorter piece would take less time than its part in the second stage.
constexpr int64_t shortestPiece = 32;

class WalkGenerator {
public:
  WalkGenerator(ThreadGroup &group, const Walk &walk, int64_t mostPieces)
      : group(group), frame(group.frame), e(group.e), walk(walk),
        rows(frame.structure.space.volume(walk.rows)),
        steps(frame.structure.space.volume(walk.over)),
        pieceSize(max(ceilDiv(steps, mostPieces), shortestPiece)),
        pieces(mostPieces == 1 ? 1 : ceilDiv(steps, pieceSize)),
        places(min(frame.structure.space.volume(walk.stored), steps)),
        runSize(min(places, pieceSize)) {}

  Expr emitUpdate() {
    return forEachPiece(1, [&](const Job &job) { emitUpdates(walk, job.stretch); });
  }

  Expr emitScan(PrefixOp op, bool isLastStage) {
    Val empty = e.identityFor(op);
    Ptr totals = frame.allocate(empty.dtype(), pieces * rows);
    return forEachPiece(1, [&](const Job &job) {
      auto totalOf = [&](Val piece) { return totals + (piece * frame.evaluate(rows) + job.row); };
      if (!isLastStage) {
        Walk silent = walk;
        silent.stores.clear();
        return totalOf(job.piece).store(emitPrefix(silent, job.stretch, empty));
      }
      Var before(empty);
      e.loop(0, job.piece, 1, [&](Val piece) {
        before.set(emit::applyFn(op.getFn(), before.get(), totalOf(piece).load()));
      });
      emitPrefix(walk, job.stretch, before.get());
    });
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
  return isa<OrderOp>(walk.op) || schedule.getPieces() > 1 ? 2 : 1;
}

Expr emitWalk(ThreadGroup &group, const Walk &walk, GpuWalkScheduleAttr schedule, int stage) {
  WalkGenerator generator(group, walk, schedule.getPieces());
  bool isLastStage = stage + 1 == stagesOf(walk, schedule);
  if (auto prefix = dyn_cast<PrefixOp>(walk.op))
    return generator.emitScan(prefix, isLastStage);
  if (auto order = dyn_cast<OrderOp>(walk.op))
    return generator.emitSort(order, isLastStage);
  return generator.emitUpdate();
}

} // namespace tw::gpu
