// Row programs. Some threads of a group share each row, a vector at a time in turn.
//
//   for each sweep:
//     each thread folds its own vectors of the row, and stores what is ready
//     the row's threads combine their folds
//
// A split reduction leaves each piece's folds in scratch memory, and a second stage combines those
// in a fixed order. So there are no floating-point atomics, and every run gives the same bits.

#include "codegen/emit/Scalars.h"
#include "codegen/gpu/generators/Generators.h"

namespace tw::gpu {
namespace {

using Sweep = RowProgram::Sweep;

class RowsGenerator {
public:
  RowsGenerator(ThreadGroup &group, const RowProgram &program, GpuRowsScheduleAttr schedule)
      : group(group), frame(group.frame), e(group.e), program(program),
        inRegisters(schedule.getInRegisters()), lanes(schedule.getLanes()),
        rowThreads(schedule.getRowThreads()), splits(schedule.getSplits()),
        width(frame.extent(program.column)), rows(frame.structure.space.volume(program.rows)),
        member(group.thread & (rowThreads - 1)) {
    if (splits > 1)
      for (Value fold : program.folds)
        partials.push_back(frame.allocate(dtypeOf(fold), rows * splits));
  }

  Expr emitSweeps() {
    Val job = takeJob(rows * splits);
    Point row = Point(frame).at(program.rows, job / splits);
    for (int64_t start = 0; inRegisters && start < width.constantTerm();
         start += rowThreads * lanes) {
      Val first = member * lanes + start;
      bool mayOverhang = start + rowThreads * lanes > width.constantTerm();
      Val clamped = mayOverhang ? minimum(first, width.constantTerm() - lanes) : first;
      registers.emplace_back(row.along(program.column, {clamped, lanes, {}}), eq(clamped, first));
    }
    for (const Sweep &sweep : program.sweeps)
      emitSweep(row, sweep, job & (splits - 1));

    if (splits == 1)
      storeRowResults(row);
    else
      e.when(isReal & eq(member, 0), [&] {
        for (auto [fold, partial] : llvm::zip_equal(program.folds, partials))
          (partial + job).store(row.get(fold));
      });
    return groupsFor(rows * splits);
  }

  Expr emitSecondStage() {
    Val job = takeJob(rows);
    Point row = Point(frame).at(program.rows, job);
    for (auto [op, partial] : llvm::zip_equal(program.sweeps.front().folds, partials)) {
      FoldOp fold = op;
      Ptr pieces = partial + job * splits;
      Var total(e.identityFor(fold));
      e.loop(member, splits, rowThreads, [&](Val piece) {
        total.set(applyFn(fold.getFn(), total.get(), (pieces + piece).load()));
      });
      finishFold(row, fold, total.get());
    }
    storeRowResults(row);
    return groupsFor(rows);
  }

private:
  Expr groupsFor(const Expr &jobs) const { return ceilDiv(jobs, group.size / rowThreads); }

  /// Threads past the last job must still meet the barriers, so they repeat it and store nothing.
  Val takeJob(const Expr &jobs) {
    Val job = frame.task() * (group.size / rowThreads) + group.thread / rowThreads;
    isReal = job < frame.evaluate(jobs);
    return minimum(job, frame.evaluate(jobs - 1));
  }

  void finishFold(Point &row, FoldOp fold, Val total) {
    auto with = [&](Val lhs, Val rhs) { return applyFn(fold.getFn(), lhs, rhs); };
    row.set(fold, group.combine({reduceLanes(total, with)}, rowThreads, with).front());
  }

  void emitSweep(Point &row, const Sweep &sweep, Val piece) {
    row.hoist(sweep.roots(), program.folds);
    SmallVector<Var> totals;
    for (FoldOp fold : sweep.folds)
      totals.emplace_back(broadcast(e.identityFor(fold), lanes));

    auto visit = [&](Point &point, Val isInside) {
      for (auto [fold, total] : llvm::zip_equal(sweep.folds, totals)) {
        Val before = total.get();
        total.set(select(isInside, point.foldInto(fold, before), before));
      }
      for (StoreOp store : sweep.stores) {
        point.get(store.getValue());
        e.when(isReal & isInside, [&] { point.store(store); });
      }
    };
    for (auto &[point, isInside] : registers) {
      point.adopt(row);
      visit(point, isInside);
    }
    if (!inRegisters)
      e.loop((piece * rowThreads + member) * lanes, frame.evaluate(width),
             splits * rowThreads * lanes, [&](Val first) {
               Point point = row.along(program.column, {first, lanes, {}});
               visit(point, e.constant(true, DType::Bool));
             });

    for (auto [fold, total] : llvm::zip_equal(sweep.folds, totals))
      finishFold(row, fold, total.get());
  }

  void storeRowResults(Point row) {
    e.when(isReal & eq(member, 0), [&] { row.store(program.rowStores); });
  }

  ThreadGroup &group;
  Frame &frame;
  GpuEmitter &e;
  const RowProgram &program;
  bool inRegisters;
  int64_t lanes, rowThreads, splits;
  Expr width, rows;
  /// The thread's place among those of its row.
  Val member;
  Val isReal;
  /// The thread's vectors of a row that stays in registers, and whether each lies inside the row.
  SmallVector<std::pair<Point, Val>, 0> registers;
  /// For each fold of a split reduction: `[row][piece]`.
  SmallVector<Ptr, 1> partials;
};

} // namespace

Expr emitRows(ThreadGroup &group, const RowProgram &program, GpuRowsScheduleAttr schedule,
              int stage) {
  RowsGenerator generator(group, program, schedule);
  return stage == 0 ? generator.emitSweeps() : generator.emitSecondStage();
}

} // namespace tw::gpu
