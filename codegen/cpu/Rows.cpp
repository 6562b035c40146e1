// Row programs: norms, softmax and reductions.
//
//   for row in the task's rows:
//     for each round of folds that need only earlier rounds:
//       sweep the row, and then combine the lanes of each fold
//     sweep the row once more to store
//
// The inputs come from memory once. What a later sweep needs stays in registers if the row is
// short, and otherwise in the first-level cache. A plain reduction of long rows is cut into pieces
// for different tasks, and a second stage combines their results.

#include "codegen/cpu/Generators.h"
#include "codegen/cpu/Iteration.h"
#include "codegen/emit/Scalars.h"

#include "llvm/ADT/MapVector.h"

namespace tw::cpu {
namespace {

/// Combines the halves of `value` until it has `lanes` lanes.
Val narrowLanes(Val value, int64_t lanes, llvm::function_ref<Val(Val, Val)> combine) {
  while (value.lanes() > lanes) {
    auto half = static_cast<int32_t>(value.lanes() / 2);
    value = combine(permute(value, value, llvm::to_vector(llvm::seq(half))),
                    permute(value, value, llvm::to_vector(llvm::seq(half, 2 * half))));
  }
  return value;
}

struct Sweep : RowProgram::Sweep {
  /// What it leaves in scratch memory for later sweeps, and what it takes from there.
  SmallVector<Value, 1> saves, restores;
};

class RowsGenerator {
public:
  RowsGenerator(Frame &frame, const RowProgram &program, RowsScheduleAttr schedule)
      : frame(frame), structure(frame.structure), program(program), schedule(schedule),
        e(frame.emitter), lanes(schedule.getLanes()), width(frame.extent(program.column)),
        run(frame.join(program.runs)), rows(structure.space.volume(program.rows)),
        pieceSize(alignUp(2 * schedule.getTaskSize(), lanes)),
        pieces(isCut() ? max(ceilDiv(width, pieceSize), 1) : 1) {
    for (const RowProgram::Sweep &sweep : program.sweeps)
      sweeps.push_back({sweep});
    if (!schedule.getInRegisters())
      planScratch();
  }

  Expr emit() {
    Expr units = rows * pieces;
    Expr unitsInTask = max(floorDiv(schedule.getTaskSize(), width * frame.extent(run)), 1);
    Val first = frame.task() * frame.evaluate(unitsInTask);
    e.loop(first, minimum(first + frame.evaluate(unitsInTask), frame.evaluate(units)), 1,
           [&](Val unit) { emitPiece(unit); });
    return ceilDiv(units, unitsInTask);
  }

  Expr emitTotals() const {
    Point row = Point(frame).at(program.rows, frame.task());
    for (auto [number, op] : llvm::enumerate(sweeps.front().folds)) {
      FoldOp fold = op;
      Var total(identityFor(fold, 0));
      Val first = frame.task() * frame.evaluate(pieces);
      e.loop(first, first + frame.evaluate(pieces), 1, [&](Val unit) {
        Val partial = partialAt(unit, number).load();
        total.set(emit::applyFn(fold.getFn(), {total.get(), partial}, dtypeOf(fold)));
      });
      row.set(fold, total.get());
    }
    storeResults(row);
    return rows * min(pieces - 1, 1);
  }

  /// For the pieces' results.
  Expr sharedBytes() const {
    return pieces == 1 ? 0 : rows * pieces * (std::ssize(program.folds) * sizeOf(DType::F64));
  }

private:
  /// Gets a point in the row, and which of the accumulators to use.
  using Visit = llvm::function_ref<void(Point &, const Lanes &, int64_t)>;

  bool isCut() const {
    constexpr int64_t rowsForAllThreads = 256;
    return program.isPlainReduction() && program.runs.empty() && !schedule.getInRegisters() &&
           rows.asConstant().value_or(0) < rowsForAllThreads;
  }

  Ptr partialAt(Val unit, size_t fold) const {
    return (frame.extraBuffer(0, DType::F64) + (unit * program.folds.size() + fold))
        .as(dtypeOf(program.folds[fold]));
  }

  void storeResults(Point &row) const {
    for (StoreOp store : program.rowStores)
      row.store(store);
  }

  void emitPiece(Val unit) {
    Val number = unit;
    Val piece = takeCoordinate(frame, number, pieces);
    Point row = Point(frame).at(program.rows, number);
    if (pieces == 1) {
      sweepRow(row, Span::whole(frame, program.column));
      return storeResults(row);
    }
    sweepRow(row, Span::block(frame, program.column, piece, pieceSize));
    e.when(
        eq(frame.evaluate(pieces), 1), [&] { storeResults(row); },
        [&] {
          for (auto [position, fold] : llvm::enumerate(program.folds))
            partialAt(unit, position).store(row.get(fold));
        });
  }

  /// True of a contiguous load, and of a row's own number taken from a load or a saved value.
  bool isCheapToRepeat(Value value) const {
    if (MapOp difference = definedByMap(value, Fn::Sub);
        difference && !structure.indicesOf(difference.getInputs()[1]).contains(program.column)) {
      value = difference.getInputs()[0];
      if (saved.contains(value))
        return true;
    }
    auto load = value.getDefiningOp<LoadOp>();
    return load && load.getOffset().strideOf(program.column) == 1;
  }

  /// A sweep restores whatever an earlier one has computed, unless it is as cheap to repeat.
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
          saved[value] = frame.allocate(dtypeOf(value), frame.extent(run) * roundUp(width, lanes));
        }
      }
      for (Operation *op : ops) {
        if (structure.indicesOf(op->getResult(0)).contains(program.column) &&
            !isCheapToRepeat(op->getResult(0)))
          computedBy[op->getResult(0)] = &sweep;
      }
    }
  }

  void sweepRow(Point &row, const Span &columns) {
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
          return e.loop(0, frame.evaluate(frame.extent(run)), 1,
                        [&](Val position) { loopAlong(row, position, columns, sweep, visit); });
        for (auto [position, entry] : llvm::enumerate(registers)) {
          entry.first.adopt(row);
          visit(entry.first, entry.second, static_cast<int64_t>(position) % vectorsAtOnce());
        }
      });
    }
  }

  /// In registers a sweep takes single vectors, and shares them among the accumulators. Otherwise
  /// it takes that many as one wide vector, which has the first accumulator to itself.
  int64_t vectorsAtOnce() const {
    int64_t vectors = floorDiv(width, lanes).asConstant().value_or(INT64_MAX);
    uint64_t count = std::clamp<int64_t>(vectors, 1, schedule.getAccumulators());
    return static_cast<int64_t>(llvm::bit_floor(count));
  }

  void emitSweep(Point &row, const Sweep &sweep, llvm::function_ref<void(Visit)> walkRow) {
    SmallVector<int64_t> widths(vectorsAtOnce(), lanes);
    if (!schedule.getInRegisters())
      widths = {vectorsAtOnce() * lanes, lanes};
    SmallVector<SmallVector<Var, 4>, 1> totals;
    for (FoldOp fold : sweep.folds) {
      totals.emplace_back();
      for (auto [number, count] : llvm::enumerate(widths))
        totals.back().emplace_back(broadcast(identityFor(fold, number), count));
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
      auto partial = llvm::map_to_vector(
          vars, [&](const Var &var) { return narrowLanes(var.get(), lanes, combine); });
      for (size_t i = 0; i + 1 < partial.size(); i += 2) // A tree, for its latency.
        partial.push_back(combine(partial[i], partial[i + 1]));
      row.set(fold, reduceLanes(partial.back(), combine));
    }
  }

  Val identityFor(FoldOp fold, size_t accumulator) const {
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

  void loopAlong(const Point &row, Val position, const Span &columns, const Sweep &sweep,
                 Visit visit) {
    Point inRun = row.at(run, position);
    Val origin = position * frame.evaluate(roundUp(width, lanes));
    forEachWideVector(columns, lanes, vectorsAtOnce(), [&](const Lanes &range) {
      Point point = inRun.along(program.column, range);
      for (Value value : sweep.restores)
        point.set(value, (saved.lookup(value) + (origin + range.first)).load(range.count));
      visit(point, range, range.count == lanes * vectorsAtOnce() ? 0 : 1);
      for (Value value : sweep.saves)
        (saved.lookup(value) + (origin + range.first))
            .store(broadcast(point.get(value), range.count));
    });
  }

  Frame &frame;
  const KernelStructure &structure;
  const RowProgram &program;
  RowsScheduleAttr schedule;
  Emitter &e;
  int64_t lanes;
  Expr width;
  unsigned run;
  Expr rows;
  int64_t pieceSize;
  /// Of one row.
  Expr pieces;

  SmallVector<Sweep, 3> sweeps;
  llvm::DenseMap<Value, Ptr> saved;
};

} // namespace

KernelNeeds emitRows(Frame &frame, const RowProgram &program, RowsScheduleAttr schedule) {
  RowsGenerator generator(frame, program, schedule);
  KernelNeeds needs{.tasks = generator.emit(), .sharedBytes = generator.sharedBytes()};
  if (needs.sharedBytes != 0)
    needs.nextStage = [&program, schedule](Frame &next) {
      return RowsGenerator(next, program, schedule).emitTotals();
    };
  return needs;
}

} // namespace tw::cpu
