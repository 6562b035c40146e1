// Row programs: norms, softmax and reductions.
//
//   for row in the task's rows:
//     for each round of folds that need only earlier rounds:
//       sweep the row, and then combine the lanes of each fold
//     sweep the row once more to store
//
// The inputs come from memory once. What a later sweep needs stays in registers if the row is
// short. Otherwise it stays in L1, and the rows pass through the sweeps as through a pipeline: one
// loop does the first sweep of a row, the second of the row before, and so on. Reading, arithmetic
// and writing then overlap, and no sweep waits for the result of the one before.
//
// A plain reduction of long rows is cut into pieces for different tasks, and a second stage
// combines their results.

#include "codegen/cpu/Generators.h"
#include "codegen/cpu/Iteration.h"
#include "codegen/emit/Scalars.h"
#include "codegen/emit/Total.h"

#include "llvm/ADT/MapVector.h"

namespace tw::cpu {
namespace {

/// One of each fold's running results, and how many vectors it may take in.
struct Accumulator {
  int64_t lanes;
  Expr steps;
};

/// The accumulators of one sweep's folds.
class Totals {
public:
  Totals(Emitter &e, ArrayRef<Fold> folds, ArrayRef<Accumulator> accumulators) : folds(folds) {
    for (Fold fold : folds) {
      totals.emplace_back();
      for (auto [number, accumulator] : llvm::enumerate(accumulators)) {
        // Adding to -0 changes nothing, so LLVM drops it. One +0 gives a zero sum its sign.
        bool isSpare = fold.getFn() == Fn::Add && number > 0;
        Val start = isSpare ? e.constant(-0.0, dtypeOf(fold)) : e.identityFor(fold);
        totals.back().emplace_back(fold.getFn(), broadcast(start, accumulator.lanes),
                                   accumulator.steps);
      }
    }
  }

  void add(Point &point, const Lanes &range, size_t accumulator) const {
    for (auto [fold, vars] : llvm::zip_equal(folds, totals))
      vars[accumulator].addUncounted([&](Val total) {
        Val next = point.foldInto(fold, total);
        return range.mask ? select(range.mask, next, total) : next;
      });
  }

  bool areLong() const {
    return llvm::any_of(totals, [](const auto &ofFold) { return ofFold.front().isLong(); });
  }

  void count(size_t accumulator, const emit::Operand &steps) const {
    for (const auto &ofFold : totals)
      ofFold[accumulator].count(steps);
  }

  /// Gives `row` the results. The last accumulator must be the narrowest.
  void finish(Point &row) const {
    for (auto [fold, vars] : llvm::zip_equal(folds, totals)) {
      auto combine = [&](Val a, Val b) { return emit::applyFn(fold.getFn(), a, b); };
      auto partial = llvm::map_to_vector(vars, std::mem_fn(&emit::Total::get));
      for (Val &wide : partial)
        wide = reduceLanes(wide, combine, partial.back().lanes());
      for (size_t i = 0; i + 1 < partial.size(); i += 2) // A tree, for its latency.
        partial.push_back(combine(partial[i], partial[i + 1]));
      row.set(fold, reduceLanes(partial.back(), combine));
    }
  }

private:
  ArrayRef<Fold> folds;
  SmallVector<SmallVector<emit::Total, 4>, 1> totals;
};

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
        pieceSize(choosePieceSize()), pieces(isCut() ? max(ceilDiv(width, pieceSize), 1) : 1) {
    for (const RowProgram::Sweep &sweep : program.sweeps)
      sweeps.push_back({sweep});
    if (!schedule.getInRegisters())
      planScratch();
  }

  Expr emit() {
    Expr units = rows * pieces;
    Expr unitsInTask = max(floorDiv(schedule.getTaskSize(), width * frame.extent(run)), 1);
    // Filling a pipeline takes time, so it gets more rows wherever enough tasks are left.
    constexpr int64_t enoughTasks = 16;
    constexpr int64_t mostGrowth = 4;
    if (sweeps.size() > 1 && !schedule.getInRegisters())
      unitsInTask = max(unitsInTask, min(mostGrowth * unitsInTask, floorDiv(units, enoughTasks)));
    Val first = frame.task() * frame.evaluate(unitsInTask);
    Val end = minimum(first + frame.evaluate(unitsInTask), frame.evaluate(units));
    if (schedule.getInRegisters())
      e.loop(first, end, 1, [&](Val row) { sweepInRegisters(Point(frame).at(program.rows, row)); });
    else if (pieces != 1)
      e.loop(first, end, 1, [&](Val unit) { sweepPiece(unit); });
    else
      sweepPipelined(first, end, !provablyAtMost(unitsInTask, std::ssize(sweeps)));
    return ceilDiv(units, unitsInTask);
  }

  Expr emitTotals() const {
    Point row = Point(frame).at(program.rows, frame.task());
    for (auto [number, fold] : llvm::enumerate(sweeps.front().folds)) {
      emit::Total total(fold.getFn(), e.identityFor(fold), pieces);
      Val first = frame.task() * frame.evaluate(pieces);
      e.loop(first, first + frame.evaluate(pieces), 1,
             [&](Val unit) { total.add(partialAt(unit, number).load()); });
      row.set(fold, total.get());
    }
    row.store(program.rowStores);
    return rows * min(pieces - 1, 1);
  }

  /// For the pieces' results.
  Expr sharedBytes() const {
    return pieces == 1 ? 0 : rows * pieces * (std::ssize(program.folds) * sizeOf(DType::F64));
  }

private:
  /// One sweep of the task's `number`th row.
  struct Step {
    const Sweep *sweep;
    Point row;
    Val number;
  };

  bool isCut() const {
    constexpr int64_t rowsForAllThreads = 256;
    return program.isPlainReduction() && program.runs.empty() && !schedule.getInRegisters() &&
           rows.asConstant().value_or(0) < rowsForAllThreads;
  }

  /// Longer where there would be very many pieces, as when the rows are computed rather than
  /// loaded.
  Expr choosePieceSize() const {
    int64_t usual = alignUp(2 * schedule.getTaskSize(), lanes);
    return usual * max(ceilDiv(rows * floorDiv(width, usual), mostPartialResults), 1);
  }

  Ptr partialAt(Val unit, size_t fold) const {
    return (frame.extraBuffer(0, DType::F64) + (unit * program.folds.size() + fold))
        .as(dtypeOf(program.folds[fold]));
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
          saved[value] = frame.allocate(dtypeOf(value), std::ssize(sweeps) * savedRow());
        }
      }
      for (Operation *op : ops) {
        if (structure.indicesOf(op->getResult(0)).contains(program.column) &&
            !isCheapToRepeat(op->getResult(0)))
          computedBy[op->getResult(0)] = &sweep;
      }
    }
  }

  /// The elements that a saved value has for one row. Each sweep may be at another row.
  Expr savedRow() const { return frame.extent(run) * roundUp(width, lanes); }

  /// In registers a sweep takes single vectors, and shares them among this many accumulators.
  /// Otherwise it takes this many as one wide vector.
  int64_t vectorsAtOnce() const {
    int64_t vectors = floorDiv(width, lanes).asConstant().value_or(INT64_MAX);
    uint64_t count = std::clamp<int64_t>(vectors, 1, schedule.getAccumulators());
    return static_cast<int64_t>(llvm::bit_floor(count));
  }

  void sweepInRegisters(Point row) const {
    SmallVector<std::pair<Point, Lanes>, 0> registers;
    for (int64_t column = 0, end = width.constantTerm(); column < end; column += lanes) {
      Lanes range{e.constant(column), lanes,
                  end - column < lanes ? firstLanes(e.constant(end - column), lanes) : Val()};
      registers.emplace_back(row.along(program.column, range), range);
    }
    for (const Sweep &sweep : sweeps) {
      row.hoist(sweep.roots(), program.folds);
      Totals totals(e, sweep.folds,
                    SmallVector<Accumulator>(vectorsAtOnce(), {lanes, std::ssize(registers)}));
      for (auto [position, entry] : llvm::enumerate(registers)) {
        auto &[point, range] = entry;
        point.adopt(row);
        totals.add(point, range, position % vectorsAtOnce());
        point.store(sweep.stores);
      }
      totals.finish(row);
    }
    row.store(program.rowStores);
  }

  void sweepPiece(Val unit) const {
    Val number = unit;
    Val piece = takeCoordinate(frame, number, pieces);
    Step step{&sweeps.front(), Point(frame).at(program.rows, number), e.constant(0)};
    sweepTogether(step, Span::block(frame, program.column, piece, pieceSize));
    e.when(
        eq(frame.evaluate(pieces), 1), [&] { step.row.store(program.rowStores); },
        [&] {
          for (auto [position, fold] : llvm::enumerate(program.folds))
            partialAt(unit, position).store(step.row.get(fold));
        });
  }

  /// While the pipeline fills and drains, its sweeps run one by one. They do so throughout unless
  /// it `canFill`.
  void sweepPipelined(Val first, Val end, bool canFill) const {
    int64_t last = std::ssize(sweeps) - 1;
    // For each sweep, the results of the earlier ones on the row that it takes next.
    SmallVector<SmallVector<std::pair<Value, Var>>> held(sweeps.size());
    for (int64_t later = 1; later <= last; ++later)
      for (const Sweep &earlier : ArrayRef(sweeps).take_front(later))
        for (Fold fold : earlier.folds)
          held[later].emplace_back(fold, e.identityFor(fold));

    auto advance = [&](Val newest, ArrayRef<int64_t> positions) {
      SmallVector<Step, 0> steps;
      for (int64_t position : positions) {
        Val number = newest - position;
        steps.push_back({&sweeps[position], Point(frame).at(program.rows, number), number - first});
        for (const auto &[fold, result] : held[position])
          steps.back().row.set(fold, result.get());
      }
      sweepTogether(steps, Span::whole(frame, program.column));
      for (auto [position, step] : llvm::zip_equal(positions, steps))
        if (position == last)
          step.row.store(program.rowStores);
        else
          for (const auto &[fold, result] : held[position + 1])
            result.set(step.row.get(fold));
    };
    auto all = llvm::to_vector(llvm::seq(last + 1));
    e.loop(first, end + last, 1, [&](Val newest) {
      auto oneByOne = [&] {
        for (int64_t position : llvm::reverse(all))
          e.when((first + position <= newest) & (newest < end + position),
                 [&] { advance(newest, position); });
      };
      if (last == 0 || !canFill)
        return oneByOne();
      e.when((first + last <= newest) & (newest < end), [&] { advance(newest, all); }, oneByOne);
    });
  }

  void sweepTogether(llvm::MutableArrayRef<Step> steps, const Span &columns) const {
    int64_t wide = vectorsAtOnce() * lanes;
    Expr runs = frame.extent(run);
    std::array accumulators{Accumulator{wide, runs * ceilDiv(width, wide)},
                            Accumulator{lanes, runs * vectorsAtOnce()}};
    SmallVector<Totals, 0> totals;
    for (Step &step : steps) {
      step.row.hoist(step.sweep->roots(), program.folds);
      totals.emplace_back(e, step.sweep->folds, accumulators);
    }
    e.loop(0, frame.evaluate(runs), 1, [&](Val position) {
      auto origins = llvm::map_to_vector(steps, [&](const Step &step) {
        return step.number % sweeps.size() * frame.evaluate(savedRow()) +
               position * frame.evaluate(roundUp(width, lanes));
      });
      auto visit = [&](const Lanes &range) {
        for (auto [step, total, origin] : llvm::zip_equal(steps, totals, origins)) {
          Point point = step.row.at(run, position).along(program.column, range);
          for (Value value : step.sweep->restores)
            point.set(value, (saved.lookup(value) + origin + range.first).load(range.count));
          total.add(point, range, range.count == wide ? 0 : 1);
          point.store(step.sweep->stores);
          for (Value value : step.sweep->saves)
            (saved.lookup(value) + origin + range.first)
                .store(broadcast(point.get(value), range.count));
        }
      };
      int64_t longest = emit::longestRun * wide;
      bool isLong =
          llvm::any_of(totals, std::mem_fn(&Totals::areLong)) && !provablyAtMost(width, longest);
      emit::forEachRun(columns.begin, columns.end, longest, isLong, [&](Val begin, Val end) {
        Span part{columns.index, begin, end, columns.multipleOf};
        forEachWideVector(part, lanes, vectorsAtOnce(), visit);
        for (const Totals &total : totals)
          total.count(0, (part.size() + (wide - 1)) / wide);
      });
      for (const Totals &total : totals)
        total.count(1, vectorsAtOnce());
    });
    for (auto [step, total] : llvm::zip_equal(steps, totals))
      total.finish(step.row);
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
  Expr pieceSize;
  /// Of one row.
  Expr pieces;

  SmallVector<Sweep, 3> sweeps;
  llvm::DenseMap<Value, Ptr> saved;
};

} // namespace

KernelNeeds emitRows(Frame &frame, const RowProgram &program, RowsScheduleAttr schedule) {
  if (program.reducesColumns(frame.structure))
    return emitColumns(frame, program, schedule);
  RowsGenerator generator(frame, program, schedule);
  KernelNeeds needs{.tasks = generator.emit(), .sharedBytes = generator.sharedBytes()};
  if (needs.sharedBytes != 0)
    needs.nextStage = [&program, schedule](Frame &next) {
      return RowsGenerator(next, program, schedule).emitTotals();
    };
  return needs;
}

} // namespace tw::cpu
