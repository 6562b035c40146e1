// Schedules for a GPU's reductions, scans, sorts, scatters and Fourier transforms. Where the
// length of a row is symbolic, each call chooses among a few numbers of threads for it.

#include "passes/tiling/GpuSubject.h"

#include <cmath>

namespace tw::tiling {
namespace {

class RowsTiler {
public:
  RowsTiler(const GpuSubject &subject, const RowProgram &rows)
      : subject(subject), structure(subject.structure), rows(rows),
        reduced(rows.runs | IndexSet::of(rows.column)),
        length(structure.space.volume(reduced).asConstant()) {}

  /// A row's threads read it in runs.
  mlir::Attribute along() const {
    // Each variant is tuned for a quarter of its limit.
    mlir::Attribute whole = length ? alongRowsOf(*length)
                                   : chooseBySize(structure, reduced, {16, 256, 4096},
                                                  {alongRowsOf(2), alongRowsOf(64),
                                                   alongRowsOf(1024), alongRowsOf(1 << 14)});
    if (rows.isPlainReduction())
      return whole;
    // From this length on, one group takes longer than a launch for each sweep does.
    constexpr int64_t longRow = 30'000;
    constexpr int64_t fewRows = 64;
    mlir::Attribute split = GpuRowsScheduleAttr::get(
        subject.context(), subject.lanesAlong(rows.column, lanesOfSweeps()), subject.threads(),
        subject.threads(), /*in_registers=*/false, /*splits=*/usualThreads, /*across=*/false);
    if (length)
      split = chooseBySize(structure, rows.rows, fewRows, {split, whole});
    return chooseBySize(structure, reduced, longRow, {whole, split});
  }

  /// Neighbouring threads take neighbouring rows, and so read neighbouring memory.
  mlir::Attribute across() const {
    constexpr int64_t shortRow = 32;
    if (length)
      return acrossRowsOf(*length);
    return chooseBySize(structure, reduced, shortRow, {acrossRowsOf(1), acrossRowsOf(1 << 14)});
  }

private:
  mlir::Attribute alongRowsOf(int64_t width) const {
    int64_t lanes = subject.lanesAlong(rows.column, lanesOfSweeps());
    // Four vectors for each thread keep loads in flight, or three of 16-bit floats, which take
    // twice the registers once widened. Past sixteen the registers run short.
    int64_t usualVectors = lanes > usualLanes ? 3 : 4;
    constexpr int64_t mostVectors = 16;
    int64_t vectors = std::max<int64_t>(width / lanes, 1);
    // A row's threads should together read whole cache lines.
    constexpr int64_t vectorsInLine = 8;
    int64_t wanted = std::max(vectors / usualVectors, std::min(vectors, vectorsInLine));
    int64_t rowThreads = subject.threads(powerOfTwoBelow(wanted));
    int64_t threads = subject.threads(std::max(usualThreads / 2, rowThreads));
    bool inRegisters = length && rows.runs.empty() && vectors <= mostVectors * rowThreads;

    int64_t splits = 1;
    if (rows.isPlainReduction() && !inRegisters && rowThreads >= usualThreads) {
      rowThreads = threads = subject.threads();
      splits = splitsFor(rowThreads, 1);
    }
    return GpuRowsScheduleAttr::get(subject.context(), lanes, threads, rowThreads, inRegisters,
                                    splits, /*across=*/false);
  }

  mlir::Attribute acrossRowsOf(int64_t height) const {
    int64_t lanes = subject.lanesAlong(rows.rows.list().back());
    // More threads for a row would leave a group too few rows to read whole cache lines.
    int64_t mostThreads = lanes > 1 ? 16 : 8;
    constexpr int64_t fewestSteps = 4;
    int64_t lacking =
        2 * enoughThreads * lanes / std::max<int64_t>(subject.volumeOr(rows.rows, 1), 1);
    int64_t rowThreads = powerOfTwoBelow(std::min({height / fewestSteps, lacking, mostThreads}));
    constexpr int64_t shortestSplit = 512;
    bool splits = rows.isPlainReduction() && height >= shortestSplit;
    return GpuRowsScheduleAttr::get(subject.context(), lanes, subject.threads(),
                                    subject.threads(rowThreads), /*in_registers=*/false,
                                    splits ? splitsFor(rowThreads, lanes) : 1, /*across=*/true);
  }

  /// A row's own results may be wider than its elements, as an index is.
  int64_t lanesOfSweeps() const {
    int64_t widest = 2;
    for (Operation &op : *KernelOp(structure.kernel).getBody())
      if (indexMapOf(&op).value_or(0).indices().contains(rows.column) && !isa<IotaOp>(op))
        widest = std::max(widest,
                          sizeOf(dtypeOf(isa<StoreOp>(op) ? op.getOperand(0) : op.getResult(0))));
    return std::max(subject.target.vectorBytes / widest, subject.widestLanes());
  }

  /// Each call works out how many pieces its own sizes need. This is their limit.
  int64_t splitsFor(int64_t rowThreads, int64_t rowsInVector) const {
    constexpr int64_t groupsInTurn = 4;     // Streaming takes more threads than arithmetic does.
    constexpr int64_t mostSplits = 1 << 11; // The second stage adds them up in a few microseconds.
    int64_t threads = leastVolume(structure, rows.rows) * rowThreads / rowsInVector;
    return std::min(powerOfTwoAbove(groupsInTurn * enoughThreads / std::max<int64_t>(threads, 1)),
                    mostSplits);
  }

  const GpuSubject &subject;
  const KernelStructure &structure;
  const RowProgram &rows;
  IndexSet reduced;
  std::optional<int64_t> length;
};

mlir::Attribute forScan(const GpuSubject &subject, const Walk &walk) {
  const KernelStructure &structure = subject.structure;
  std::optional<int64_t> length = structure.space.volume(walk.over).asConstant();
  auto make = [&](int64_t pieces, int64_t rowThreads) {
    return GpuWalkScheduleAttr::get(subject.context(), subject.threads(), pieces,
                                    subject.threads(rowThreads));
  };
  constexpr int64_t shortRow = 64;
  constexpr int64_t warp = 32;
  int64_t rows = subject.volumeOr(walk.rows, warp);
  if (walk.laneIndex(structure) && rows >= warp) {
    // The second stage takes as long as there are pieces, and as long as one piece is.
    int64_t steps = length.value_or(1 << 16);
    bool isWhole = steps <= shortRow || rows >= enoughThreads;
    return make(
        isWhole ? 1 : powerOfTwoBelow(std::min<int64_t>(std::lround(std::sqrt(steps)), 1 << 10)),
        1);
  }
  auto forLength = [&](int64_t steps) {
    // A warp needs no barrier, so it takes a whole row where rows are many.
    int64_t most = rows * warp >= enoughThreads ? warp : usualThreads;
    int64_t rowThreads = std::min(powerOfTwoAbove(steps / usualLanes), most);
    bool isWhole = most == warp || steps <= 4 * usualLanes * rowThreads;
    return make(isWhole ? 1 : 4 * enoughGroups, rowThreads);
  };
  if (length)
    return forLength(*length);
  return chooseBySize(structure, walk.over, {16, 512},
                      {forLength(4), forLength(128), forLength(1 << 20)});
}

/// Large chunks need fewer merges, but small ones are sorted sooner and by more groups.
mlir::Attribute forSort(const GpuSubject &subject, const Walk &walk) {
  constexpr int64_t typicalSteps = 1 << 22;
  constexpr int64_t mostChunks = 1 << 12;
  int64_t steps = subject.volumeOr(walk.over, typicalSteps);
  int64_t threads = subject.threads(
      steps <= 8 * Walk::keysInGpuThread * usualThreads ? usualThreads : 2 * usualThreads);
  int64_t chunks = powerOfTwoAbove(llvm::divideCeilSigned(steps, Walk::keysInGpuThread * threads));
  return GpuWalkScheduleAttr::get(subject.context(), threads,
                                  std::clamp<int64_t>(chunks, 2, mostChunks), 1);
}

} // namespace

mlir::Attribute scheduleGpuRows(const GpuSubject &subject, const RowProgram &rows, Value input) {
  const KernelStructure &structure = subject.structure;
  RowsTiler tiler(subject, rows);
  if (rows.rows.empty())
    return tiler.along();
  unsigned last = rows.rows.list().back();
  int along = structure.contiguityOf(input, rows.column);
  bool isAcross = along < 0 && (rows.isPlainReduction() || structure.contiguityOf(input, last) > 0);
  return isAcross ? tiler.across() : tiler.along();
}

mlir::Attribute scheduleGpuWalk(const GpuSubject &subject, const Walk &walk) {
  if (isa<PrefixOp>(walk.op))
    return forScan(subject, walk);
  if (isa<OrderOp>(walk.op))
    return forSort(subject, walk);
  // A thread for each butterfly of four elements, but no less than a warp.
  if (isa<SpectrumOp>(walk.op)) {
    int64_t butterflies = powerOfTwoAbove(subject.volumeOr(walk.over, typicalExtent.gpu) / 4);
    return GpuWalkScheduleAttr::get(
        subject.context(), subject.threads(std::clamp<int64_t>(butterflies, 32, usualThreads)), 1,
        1);
  }
  // One thread applies this many updates in the time that a sort's stages take.
  constexpr int64_t shortRow = 32;
  mlir::Attribute whole =
      GpuWalkScheduleAttr::get(subject.context(), subject.threads(usualThreads / 2), 1, 1);
  if (walk.isUnordered() || leastVolume(subject.structure, walk.rows) >= enoughThreads)
    return whole;
  return chooseBySize(subject.structure, walk.over, shortRow, {whole, forSort(subject, walk)});
}

} // namespace tw::tiling
