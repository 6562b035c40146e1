// Row programs: norms, softmax and reductions.
//
//   for row in the task's rows:
//     for each round of folds that need only earlier rounds:
//       sweep the row, and then combine the lanes of each fold
//     sweep the row once more to store
//
// The inputs come from memory once. What a later sweep needs stays in registers if the row is
// short, and otherwise in the first-level cache.

#include "codegen/cpu/Generators.h"
#include "codegen/cpu/Iteration.h"
#include "codegen/emit/Scalars.h"

#include "llvm/ADT/MapVector.h"

namespace tw::cpu {
namespace {

struct Sweep : RowProgram::Sweep {
  /// What it leaves in scratch memory for later sweeps, and what it takes from there.
  SmallVector<Value, 1> saves, restores;
};

class RowsGenerator {
public:
  RowsGenerator(Frame &frame, const RowProgram &program, RowsScheduleAttr schedule)
      : frame(frame), structure(frame.structure), program(program), schedule(schedule),
        e(frame.emitter), lanes(schedule.getLanes()), width(frame.extent(program.column)) {
    for (const RowProgram::Sweep &sweep : program.sweeps)
      sweeps.push_back({sweep});
    if (!schedule.getInRegisters())
      planScratch();
  }

  Expr emit() {
    Expr rows = structure.space.volume(program.rows);
    Expr rowsInTask = max(floorDiv(schedule.getTaskSize(), width), 1);
    Val first = frame.task() * frame.evaluate(rowsInTask);
    e.loop(first, minimum(first + frame.evaluate(rowsInTask), frame.evaluate(rows)), 1,
           [&](Val row) { emitRow(Point(frame).at(program.rows, row)); });
    return ceilDiv(rows, rowsInTask);
  }

private:
  /// Gets a point in the row, and which of the accumulators to use.
  using Visit = llvm::function_ref<void(Point &, const Lanes &, int64_t)>;

  /// A sweep restores whatever an earlier one has computed, except a contiguous load, which is as
  /// cheap to repeat.
  void planScratch() {
    llvm::MapVector<Value, Sweep *> computedBy;
    for (Sweep &sweep : sweeps) {
      SmallVector<Value> known = program.folds;
      llvm::append_range(known, computedBy.keys());
      SmallVector<Value> used = sweep.roots();
      SmallVector<Operation *> ops = structure.slice(used, known);
      for (Operation *op : ops)
        llvm::append_range(used, op->getOperands());
      for (auto [value, earlier] : computedBy) {
        if (!llvm::is_contained(used, value))
          continue;
        sweep.restores.push_back(value);
        if (!saved.contains(value)) {
          earlier->saves.push_back(value);
          saved[value] = frame.allocate(dtypeOf(value), roundUp(width, lanes));
        }
      }
      for (Operation *op : ops) {
        auto load = dyn_cast<LoadOp>(op);
        if (structure.indicesOf(op->getResult(0)).contains(program.column) &&
            !(load && load.getOffset().strideOf(program.column) == 1))
          computedBy[op->getResult(0)] = &sweep;
      }
    }
  }

  void emitRow(Point row) {
    SmallVector<std::pair<Point, Lanes>, 0> registers;
    if (schedule.getInRegisters())
      for (int64_t column = 0, end = width.constantTerm(); column < end; column += lanes) {
        Lanes range{e.constant(column), lanes,
                    end - column < lanes ? firstLanes(e.constant(end - column), lanes) : Val()};
        registers.emplace_back(row.along(program.column, range), range);
      }

    for (const Sweep &sweep : sweeps) {
      row.hoist(sweep.roots(), program.folds);
      emitSweep(row, sweep, [&](Visit visit) {
        if (!schedule.getInRegisters())
          return loopAlong(row, sweep, visit);
        for (auto [number, entry] : llvm::enumerate(registers)) {
          entry.first.adopt(row);
          visit(entry.first, entry.second, static_cast<int64_t>(number) % accumulatorsFor(sweep));
        }
      });
    }
    for (StoreOp store : program.rowStores)
      row.store(store);
  }

  int64_t accumulatorsFor(const Sweep &sweep) const {
    int64_t vectors = ceilDiv(width, lanes).asConstant().value_or(INT64_MAX);
    return sweep.folds.empty() ? 1 : std::clamp<int64_t>(vectors, 1, schedule.getAccumulators());
  }

  void emitSweep(Point &row, const Sweep &sweep, llvm::function_ref<void(Visit)> walkRow) {
    SmallVector<SmallVector<Var, 4>, 1> totals;
    for (FoldOp fold : sweep.folds) {
      totals.emplace_back();
      for (int64_t i = 0; i < accumulatorsFor(sweep); ++i)
        totals.back().emplace_back(broadcast(identityFor(fold, i), lanes));
    }

    walkRow([&](Point &point, const Lanes &range, int64_t accumulator) {
      for (auto [fold, vars] : llvm::zip_equal(sweep.folds, totals)) {
        Val total = vars[accumulator].get();
        Val next = accumulate(point, fold, total);
        vars[accumulator].set(range.mask ? select(range.mask, next, total) : next);
      }
      for (StoreOp store : sweep.stores)
        point.store(store);
    });

    for (auto [op, vars] : llvm::zip_equal(sweep.folds, totals)) {
      FoldOp fold = op;
      auto combine = [&](Val a, Val b) { return emit::applyFn(fold.getFn(), {a, b}, a.dtype()); };
      auto partial = llvm::map_to_vector(vars, std::mem_fn(&Var::get));
      for (size_t i = 0; i + 1 < partial.size(); i += 2) // A tree, for its latency.
        partial.push_back(combine(partial[i], partial[i + 1]));
      row.set(fold, reduceLanes(partial.back(), combine));
    }
  }

  Val identityFor(FoldOp fold, int64_t accumulator) const {
    // Adding to -0 changes nothing, so LLVM drops it. One +0 is enough to give a zero sum its sign.
    if (fold.getFn() == Fn::Add && accumulator > 0)
      return e.constant(-0.0, dtypeOf(fold));
    return e.constantFromBytes(identityOf(fold.getFn(), dtypeOf(fold)), dtypeOf(fold));
  }

  static Val accumulate(Point &point, FoldOp fold, Val total) {
    if (fold.getFn() == Fn::Add)
      return point.plus(fold.getInput(), total);
    return emit::applyFn(fold.getFn(), {total, point.get(fold.getInput())}, total.dtype());
  }

  void loopAlong(const Point &row, const Sweep &sweep, Visit visit) {
    auto step = [&](const Lanes &range, int64_t accumulator) {
      Point point = row.along(program.column, range);
      for (Value value : sweep.restores)
        point.set(value, (saved.lookup(value) + range.first).load(lanes));
      visit(point, range, accumulator);
      for (Value value : sweep.saves)
        (saved.lookup(value) + range.first).store(broadcast(point.get(value), lanes));
    };
    Span rest = Span::whole(frame, program.column);
    if (int64_t unroll = accumulatorsFor(sweep); unroll > 1) {
      Expr unrolled = width - mod(width, unroll * lanes);
      rest.begin = frame.evaluate(unrolled);
      e.loop(0, rest.begin, unroll * lanes, [&](Val first) {
        for (int64_t i = 0; i < unroll; ++i)
          step({first + i * lanes, lanes, {}}, i);
      });
      if (unrolled == width)
        return;
    }
    forEachVector(rest, lanes, [&](const Lanes &range) { step(range, 0); });
  }

  Frame &frame;
  const KernelStructure &structure;
  const RowProgram &program;
  RowsScheduleAttr schedule;
  Emitter &e;
  int64_t lanes;
  Expr width;

  SmallVector<Sweep, 3> sweeps;
  llvm::DenseMap<Value, Ptr> saved;
};

} // namespace

KernelNeeds emitRows(Frame &frame, const RowProgram &program, RowsScheduleAttr schedule) {
  return {RowsGenerator(frame, program, schedule).emit()};
}

} // namespace tw::cpu
