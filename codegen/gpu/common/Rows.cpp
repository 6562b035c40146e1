// Row programs. Some threads of a group share each row, a vector at a time in turn. Where the input
// runs across the rows instead, so do the lanes and neighbouring threads.
//
//   for each sweep:
//     each thread folds its own vectors of the row, and stores what is ready
//     the row's threads combine their folds
//
// Few long rows are split into pieces. Each sweep is then a stage, which leaves each piece's folds
// in scratch memory, and later stages combine those in a fixed order. So there are no
// floating-point atomics, and every run gives the same bits.

#include "codegen/emit/Scalars.h"
#include "codegen/emit/Total.h"
#include "codegen/gpu/common/GpuGenerators.h"

#include <bit>

namespace tw::gpu {
namespace {

using Sweep = RowProgram::Sweep;

/// As many as a large GPU runs at once.
constexpr int64_t wantedThreads = 1 << 18;
/// A thread that reads fewer vectors spends its time on starting and on combining.
constexpr int64_t fewestVectors = 8;
/// Fewer pieces save less time than the second stage takes.
constexpr int64_t fewestPieces = 4;

class RowsGenerator {
public:
  RowsGenerator(ThreadGroup &group, const RowProgram &program, GpuRowsScheduleAttr schedule)
      : group(group), frame(group.frame), e(group.e), program(program),
        inRegisters(schedule.getInRegisters()), isAcross(schedule.getAcross()),
        lanes(isAcross ? 1 : schedule.getLanes()), rowLanes(isAcross ? schedule.getLanes() : 1),
        rowThreads(schedule.getRowThreads()), splits(schedule.getSplits()),
        run(frame.join(program.runs)), width(frame.extent(program.column)),
        rows(frame.structure.space.volume(program.rows)),
        bundles(exactDiv(rows, rowLanes).value_or(0)),
        vectors(frame.extent(run) * floorDiv(width, lanes)), pieces(countPieces()),
        isSplit(isStaged() ? 1 : min(pieces - 1, 1)) {
    for (Value fold : program.folds)
      partials[fold] = frame.allocate(dtypeOf(fold), isSplit * rows * pieces);
  }

  Expr emitSweeps(int stage) {
    // Neighbouring jobs are neighbouring rows, and then the next piece's.
    Val piece = takeJob(bundles * pieces);
    Val number = rowLanes * (pieces == 1 ? std::exchange(piece, e.constant(0))
                                         : takeCoordinate(frame, piece, bundles));
    Point row = Point(frame).at(program.rows, number);
    if (rowLanes > 1) {
      unsigned last = program.rows.list().back();
      row = row.along(last, {row.scalar(Expr::index(last)), rowLanes, {}});
    }
    for (int64_t start = 0; inRegisters && start < width.constantTerm();
         start += rowThreads * lanes) {
      Val first = member * lanes + start;
      bool mayOverhang = start + rowThreads * lanes > width.constantTerm();
      Val clamped = mayOverhang ? minimum(first, width.constantTerm() - lanes) : first;
      registers.emplace_back(row.along(program.column, {clamped, lanes, {}}), eq(clamped, first));
    }
    ArrayRef<Sweep> sweeps = program.sweeps;
    combinePieces(row, number, sweeps.take_front(stage));
    for (const Sweep &sweep : isStaged() ? sweeps.slice(stage, 1) : sweeps)
      emitSweep(row, sweep, piece);

    auto leavePartials = [&] {
      for (Fold fold : sweeps[stage].folds)
        for (int64_t lane = 0; lane < rowLanes; ++lane)
          (partials.at(fold) + ((number + lane) * frame.evaluate(pieces) + piece))
              .store(laneOf(row.get(fold), lane));
    };
    inFirstThread(
        [&] { group.branch(isSplit, leavePartials, [&] { row.store(program.rowStores); }); });
    return groupsFor(bundles * pieces);
  }

  Expr emitLastStage() {
    if (program.rowStores.empty())
      return 0;
    rowThreads =
        static_cast<int64_t>(std::bit_floor(std::clamp<uint64_t>(mostPieces() / 2, 1, group.size)));
    if (!rows.asConstant())
      rowThreads = std::min(rowThreads, typicalSharers);
    isAcross = false;
    Val job = takeJob(rows);
    Point row = Point(frame).at(program.rows, job);
    combinePieces(row, job, program.sweeps);
    inFirstThread([&] { row.store(program.rowStores); });
    return isSplit * groupsFor(rows);
  }

private:
  /// One of the thread's vectors, and whether it lies inside the row.
  using Vector = std::pair<Point, Val>;

  /// Of a row's pieces in the last stage, where the rows may be few or many.
  static constexpr int64_t typicalSharers = 64, piecesAtOnce = 4;
  static constexpr int64_t fullGroup = 512;

  /// A plain reduction decides in each call whether it is split. Other programs always are.
  bool isStaged() const { return splits > 1 && !program.isPlainReduction(); }
  int64_t mostPieces() const { return pieces.asConstant().value_or(splits); }

  void combinePieces(Point &row, Val number, ArrayRef<Sweep> sweeps) {
    for (const Sweep &sweep : sweeps)
      for (Fold fold : sweep.folds) {
        Ptr ofRow = partials.at(fold) + number * frame.evaluate(pieces);
        emit::Total total(fold.getFn(), e.identityFor(fold), ceilDiv(mostPieces(), rowThreads));
        group.forEachInBatches(
            member, frame.evaluate(pieces), e.constant(rowThreads), piecesAtOnce, [&](auto some) {
              for (auto [piece, isInside] : some)
                total.add(select(isInside, (ofRow + piece).load(), e.identityFor(fold)));
            });
        finishFold(row, fold, total.get());
      }
  }

  Expr countPieces() const {
    if (splits == 1)
      return 1;
    Expr filling = floorDiv(wantedThreads, bundles * rowThreads);
    if (isStaged())
      return max(min(min(filling, floorDiv(vectors, rowThreads * fewestVectors / 4)), splits), 1);
    Expr count = min(filling, floorDiv(vectors, rowThreads * fewestVectors));
    return max(min(count * min(floorDiv(count, fewestPieces), 1), splits), 1);
  }

  Expr groupsFor(const Expr &jobs) const { return ceilDiv(jobs, group.size / rowThreads); }

  /// Threads past the last job must still meet the barriers, so they repeat it and store nothing.
  Val takeJob(const Expr &jobs) {
    int64_t inGroup = group.size / rowThreads;
    Val job = frame.task() * inGroup +
              (isAcross ? group.thread & (inGroup - 1) : group.thread / rowThreads);
    member = isAcross ? group.thread / inGroup : group.thread & (rowThreads - 1);
    isReal = job < frame.evaluate(jobs);
    return minimum(job, frame.evaluate(jobs - 1));
  }

  void inFirstThread(llvm::function_ref<void()> body) const {
    e.when(isReal & eq(member, 0), body);
  }

  Point vectorAt(const Point &row, Val number) const {
    if (program.runs.empty())
      return row.along(program.column, {number * lanes, lanes, {}});
    Val column = takeCoordinate(frame, number, floorDiv(width, lanes));
    return row.at(run, number).along(program.column, {column * lanes, lanes, {}});
  }

  void finishFold(Point &row, Fold fold, Val total) {
    auto with = [&](Val lhs, Val rhs) { return applyFn(fold.getFn(), lhs, rhs); };
    if (!isAcross)
      return row.set(fold, group.combine({reduceLanes(total, with)}, rowThreads, with).front());
    auto each =
        llvm::map_to_vector(llvm::seq(rowLanes), [&](int64_t lane) { return laneOf(total, lane); });
    row.set(fold, vectorOf(group.combine(each, rowThreads, with, group.size / rowThreads)));
  }

  void emitSweep(Point &row, const Sweep &sweep, Val piece) {
    row.hoist(sweep.roots(), program.folds);
    SmallVector<emit::Total, 1> totals;
    for (Fold fold : sweep.folds)
      totals.emplace_back(fold.getFn(), broadcast(e.identityFor(fold), lanes * rowLanes),
                          ceilDiv(vectors, pieces * rowThreads));

    auto visit = [&](llvm::MutableArrayRef<Vector> some) {
      for (auto [fold, total] : llvm::zip_equal(sweep.folds, totals))
        total.add(
            [&](Val sum) {
              for (auto &[point, isInside] : some)
                sum = select(isInside, point.foldInto(fold, sum), sum);
              return sum;
            },
            std::ssize(some));
      // All loads come before the first store, so that they are in flight together.
      if (!inRegisters)
        for (auto &[point, isInside] : some)
          point.hoist(sweep.roots());
      for (auto &[point, isInside] : some)
        for (StoreOp store : sweep.stores) {
          point.get(store.getValue());
          e.when(isReal & isInside, [&] { point.store(store); });
        }
    };
    for (auto &[point, isInside] : registers)
      point.adopt(row);
    if (inRegisters) {
      visit(registers);
    } else {
      // A thread asks for about 16 bytes before it waits for them, and twice that if it does little
      // else.
      int64_t atOnce = std::max<int64_t>(4 / lanes, 1) * (sweep.stores.empty() ? 2 : 1);
      if (rowLanes > 2)
        atOnce /= 2;
      // A whole group on one row is all that keeps its multiprocessor busy.
      if (rowThreads > fullGroup && atOnce < 4)
        atOnce *= 2;
      Val first = isAcross ? member * frame.evaluate(pieces) + piece : piece * rowThreads + member;
      group.forEachInBatches(first, frame.evaluate(vectors), frame.evaluate(pieces * rowThreads),
                             atOnce, [&](auto numbers) {
                               SmallVector<Vector, 0> some;
                               for (auto [number, isInside] : numbers)
                                 some.emplace_back(vectorAt(row, number), isInside);
                               visit(some);
                             });
    }

    for (auto [fold, total] : llvm::zip_equal(sweep.folds, totals))
      finishFold(row, fold, total.get());
  }

  ThreadGroup &group;
  Frame &frame;
  GpuEmitter &e;
  const RowProgram &program;
  bool inRegisters, isAcross;
  /// A vector has `lanes` elements of one row, or one element of each of `rowLanes` rows.
  int64_t lanes, rowLanes, rowThreads, splits;
  unsigned run;
  /// A bundle is the rows of one vector. `vectors` and `pieces` are those of one row. `isSplit` is
  /// 1 if there are several, or else 0.
  Expr width, rows, bundles, vectors, pieces, isSplit;
  /// The thread's place among those of its row.
  Val member;
  Val isReal;
  /// The thread's vectors of a row that stays in registers.
  SmallVector<Vector, 0> registers;
  /// For each fold of a split reduction: `[row][piece]`.
  llvm::SmallDenseMap<Value, Ptr> partials;
};

} // namespace

Expr emitRows(ThreadGroup &group, const RowProgram &program, GpuRowsScheduleAttr schedule,
              int stage) {
  RowsGenerator generator(group, program, schedule);
  return stage < std::ssize(program.sweeps) ? generator.emitSweeps(stage)
                                            : generator.emitLastStage();
}

} // namespace tw::gpu
