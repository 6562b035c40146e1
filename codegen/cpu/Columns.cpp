// Plain reductions across the axis that is contiguous, such as the sums of a matrix's columns or
// the mean of each channel of an image. The lanes lie along the results.
//
//   a task is one block of results, and one piece of the steps that they reduce
//   for each group of a few steps:
//     for each vector of the block: fold the group, and then fold that into the piece's results
//
// So memory is read in its own order. Where there are several pieces, a second stage combines them.

#include "codegen/cpu/Generators.h"
#include "codegen/cpu/Iteration.h"
#include "codegen/emit/Scalars.h"
#include "codegen/emit/Total.h"

namespace tw::cpu {
namespace {

/// Rows of the input that are read side by side: few enough for the processor to prefetch each.
constexpr int64_t stepsInGroup = 8;
constexpr int64_t stepsInRun = stepsInGroup * emit::longestRun;
/// Half a page of floats, which is a long enough run for the prefetcher.
constexpr int64_t widestBlock = 512;
/// The pieces' results then take a small share of the input's memory and time.
constexpr int64_t shortestPiece = 64;

class ColumnsGenerator {
public:
  ColumnsGenerator(Frame &frame, const RowProgram &program, RowsScheduleAttr schedule)
      : frame(frame), e(frame.emitter), program(program), folds(program.sweeps.front().folds),
        lanes(schedule.getLanes()),
        vectors(static_cast<int64_t>(llvm::bit_floor<uint64_t>(schedule.getAccumulators()))),
        blockSize(alignUp(widestBlock, lanes * vectors)), across(contiguousResultIndex()),
        outer(program.rows - IndexSet::of(across)),
        reduced(program.runs | IndexSet::of(program.column)),
        steps(frame.structure.space.volume(reduced)),
        blocks(ceilDiv(frame.extent(across), blockSize)),
        paddedWidth(roundUp(frame.extent(across), lanes)) {
    Expr width = min(paddedWidth, blockSize);
    Expr taskSize = 4 * schedule.getTaskSize();
    Expr results = frame.structure.space.volume(outer) * paddedWidth;
    pieceSize = max(min(max(floorDiv(taskSize, width), shortestPiece), stepsInRun),
                    ceilDiv(steps, max(floorDiv(mostPartialResults, results), 1)));
    pieces = max(ceilDiv(steps, pieceSize), 1);
    unitsInTask = max(floorDiv(taskSize, width * min(steps, pieceSize)), 1);
  }

  Expr emitPieces() const {
    auto sums = llvm::map_to_vector(
        folds, [&](Fold fold) { return frame.allocate(dtypeOf(fold), blockSize); });
    Expr units = frame.structure.space.volume(outer) * pieces * blocks;
    Val first = frame.task() * frame.evaluate(unitsInTask);
    Val end = minimum(first + frame.evaluate(unitsInTask), frame.evaluate(units));
    e.loop(first, end, 1, [&](Val unit) {
      Span block = Span::block(frame, across, takeCoordinate(frame, unit, blocks), blockSize);
      Val piece = takeCoordinate(frame, unit, pieces);
      Point point = Point(frame).at(outer, unit);
      auto sumAt = [&](size_t fold, const Lanes &range) {
        return sums[fold] + (range.first - block.begin);
      };
      foldPiece(point, block, piece * frame.evaluate(pieceSize), sumAt);
      e.when(
          eq(frame.evaluate(pieces), 1),
          [&] {
            store(point, block,
                  [&](size_t fold, const Lanes &range) { return sumAt(fold, range).load(lanes); });
          },
          [&] {
            forEachVector(block, lanes, [&](const Lanes &range) {
              for (size_t fold : llvm::seq(folds.size()))
                partialAt(fold, unit, piece, range).store(sumAt(fold, range).load(lanes));
            });
          });
    });
    return ceilDiv(units, unitsInTask);
  }

  Expr emitTotals() const {
    Val row = frame.task();
    Span block = Span::block(frame, across, takeCoordinate(frame, row, blocks), blockSize);
    store(Point(frame).at(outer, row), block, [&](size_t number, const Lanes &range) {
      Fold fold = folds[number];
      emit::Total total(fold.getFn(), broadcast(e.identityFor(fold), lanes), pieces);
      e.loop(0, frame.evaluate(pieces), 1,
             [&](Val piece) { total.add(partialAt(number, row, piece, range).load(lanes)); });
      return total.get();
    });
    return frame.structure.space.volume(outer) * blocks * min(pieces - 1, 1);
  }

  Expr sharedBytes() const { return min(pieces - 1, 1) * bytesBefore(folds.size()); }

private:
  unsigned contiguousResultIndex() const {
    Value input = folds.front().op->getOperand(0);
    SmallVector<unsigned> indices = program.rows.list();
    return *llvm::max_element(llvm::reverse(indices), [&](unsigned lhs, unsigned rhs) {
      return frame.structure.contiguityOf(input, lhs) < frame.structure.contiguityOf(input, rhs);
    });
  }

  Expr bytesBefore(size_t fold) const {
    int64_t bytes = 0;
    for (Fold earlier : folds.take_front(fold))
      bytes += sizeOf(dtypeOf(earlier));
    return bytes * frame.structure.space.volume(outer) * pieces * paddedWidth;
  }

  /// The pieces' results are `[fold][row][vector][piece][lane]`, as the second stage reads them.
  Ptr partialAt(size_t fold, Val row, Val piece, const Lanes &range) const {
    Ptr start = frame.extraBuffer(0, DType::U8) + frame.evaluate(bytesBefore(fold));
    Val vector = row * frame.evaluate(paddedWidth) + range.first;
    return start.as(dtypeOf(program.folds[fold])) +
           (vector * frame.evaluate(pieces) + piece * lanes);
  }

  using SumAt = llvm::function_ref<Ptr(size_t fold, const Lanes &)>;

  /// A piece of more than one run keeps compensated sums, as `emit::Total` does in registers.
  void foldPiece(const Point &point, const Span &block, Val begin, SumAt sumAt) const {
    bool isLong = !provablyAtMost(pieceSize, stepsInRun);
    SmallVector<std::pair<size_t, Ptr>> settled;
    for (auto [number, fold] : llvm::enumerate(program.folds))
      if (isLong && folds[number].getFn() == Fn::Add && isFloat(dtypeOf(fold)))
        settled.emplace_back(number, frame.allocate(dtypeOf(fold), blockSize));
    auto forEachSum = [&](llvm::function_ref<void(Ptr total, Ptr run)> body) {
      forEachVector(block, lanes, [&](const Lanes &range) {
        for (auto [fold, totals] : settled)
          body(totals + (range.first - block.begin), sumAt(fold, range));
      });
    };

    forEachVector(block, lanes, [&](const Lanes &range) {
      for (auto [number, fold] : llvm::enumerate(folds))
        sumAt(number, range).store(broadcast(e.identityFor(fold), lanes));
    });
    forEachSum([&](Ptr total, Ptr run) { total.store(run.load(lanes)); });
    Val end = minimum(begin + frame.evaluate(pieceSize), frame.evaluate(steps));
    emit::forEachRun(begin, end, stepsInRun, isLong, [&](Val first, Val last) {
      foldRun(point, block, first, last, sumAt);
      e.when(last < end,
             [&] { forEachSum([&](Ptr total, Ptr run) { emit::settle(total, run, lanes); }); });
    });
    forEachSum([&](Ptr total, Ptr run) { run.store(total.load(lanes) + run.load(lanes)); });
  }

  void foldRun(const Point &point, const Span &block, Val begin, Val end, SumAt sumAt) const {
    e.loop(begin, end, stepsInGroup, [&](Val group) {
      forEachWideVector(block, lanes, vectors, [&](const Lanes &range) {
        Point results = point.along(across, range);
        results.hoist(program.sweeps.front().roots());
        auto totals = llvm::map_to_vector(
            folds, [&](Fold fold) { return Var(broadcast(e.identityFor(fold), range.count)); });
        forEachPoint(frame, results, reduced, group, minimum(group + stepsInGroup, end),
                     [&](Point step, Val) {
                       for (auto [fold, total] : llvm::zip_equal(folds, totals))
                         total.set(step.foldInto(fold, total.get()));
                     });
        for (auto [number, fold, total] : llvm::enumerate(folds, totals)) {
          Ptr sum = sumAt(number, range);
          sum.store(emit::applyFn(fold.getFn(), sum.load(range.count), total.get()));
        }
      });
    });
  }

  void store(const Point &point, const Span &block,
             llvm::function_ref<Val(size_t fold, const Lanes &)> resultOf) const {
    forEachVector(block, lanes, [&](const Lanes &range) {
      Point results = point.along(across, range);
      for (auto [number, fold] : llvm::enumerate(program.folds))
        results.set(fold, resultOf(number, range));
      results.store(program.rowStores);
    });
  }

  Frame &frame;
  Emitter &e;
  const RowProgram &program;
  ArrayRef<Fold> folds;
  int64_t lanes, vectors, blockSize;
  /// The index of the results that the lanes lie along, and their other indices.
  unsigned across;
  IndexSet outer, reduced;
  Expr steps, blocks, paddedWidth, pieceSize, pieces, unitsInTask;
};

} // namespace

KernelNeeds emitColumns(Frame &frame, const RowProgram &program, RowsScheduleAttr schedule) {
  ColumnsGenerator generator(frame, program, schedule);
  KernelNeeds needs{.tasks = generator.emitPieces(), .sharedBytes = generator.sharedBytes()};
  if (needs.sharedBytes != 0)
    needs.nextStage = [&program, schedule](Frame &next) {
      return ColumnsGenerator(next, program, schedule).emitTotals();
    };
  return needs;
}

} // namespace tw::cpu
