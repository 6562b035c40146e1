// Schedules for products whose quantised weights are decoded in the registers of tensor cores.

#include "ir/analysis/DecodedProduct.h"
#include "passes/tiling/ChooseSchedule.h"

namespace tw::tiling {
namespace {

/// A block, and the warps and stages with which it ran fastest on an H100.
struct Candidate {
  int64_t rows, columns, teamWarps, teams, stages;
  bool wgmma = false;
};

constexpr std::array<Candidate, 16> candidates{{
    // With few rows, each warp takes a piece of the depth alone.
    {8, 16, 1, 16, 4},
    {8, 32, 1, 16, 3},
    {8, 64, 1, 8, 4},
    {16, 16, 1, 16, 4},
    {16, 32, 1, 8, 4},
    {16, 64, 1, 8, 3},
    {32, 64, 1, 8, 2},
    // Two of these groups share a multiprocessor.
    {32, 128, 2, 2, 4},
    {32, 256, 4, 1, 4},
    {64, 128, 2, 2, 3},
    {128, 128, 4, 1, 3},
    {64, 64, 4, 4, 5, true},
    {64, 128, 4, 2, 6, true},
    {128, 64, 4, 2, 5, true},
    {128, 128, 4, 2, 5, true},
    {128, 256, 8, 1, 5, true},
}};

/// What a multiprocessor takes for each step of a block, in nanoseconds: for each column, each row
/// and each result. These are fitted to an H100's times for 4-bit weights.
struct StepCost {
  double column, row, result;
};
constexpr StepCost mmaCost{0.55, 0.3, 0.04}, splitCost{0.8, 0.6, 0.14},
    wgmmaCost{0.86, 0.94, 0.016};
/// What starting and finishing a block takes, and the epilogue for each of its results.
constexpr double blockCost = 1000, epilogueCost = 0.1;

/// All variants read the same packed weights.
class QuantizedTiler {
public:
  QuantizedTiler(const Subject &subject, ArrayRef<DecodedProduct> products, const GpuTarget &target)
      : subject(subject), products(products), target(target),
        isSplit(llvm::any_of(products, std::mem_fn(&MmaProduct::isSplit))) {}

  mlir::Attribute choose() const {
    IndexSet over = products.front().rows;
    if (std::optional<int64_t> rows = subject.structure.space.volume(over).asConstant())
      return scheduleOf(bestFor(*rows));

    // Each variant costs time to compile, so it has to beat the one for fewer rows by this factor
    // and these nanoseconds.
    constexpr double factor = 1.05;
    constexpr double gain = 1500;
    // The last size stands for all above it.
    constexpr std::array<int64_t, 9> sizes{8, 16, 32, 64, 128, 256, 512, 1024, 4096};
    Candidate current = bestFor(sizes.front());
    SmallVector<mlir::Attribute> schedules{scheduleOf(current)};
    SmallVector<int64_t> limits;
    for (auto [fewer, rows] : llvm::zip(sizes, llvm::drop_begin(sizes)))
      if (Candidate best = bestFor(rows);
          timeOf(current, rows) > factor * timeOf(best, rows) + gain) {
        current = best;
        limits.push_back(fewer);
        schedules.push_back(scheduleOf(best));
      }
    return chooseBySize(subject.structure, over, limits, schedules);
  }

private:
  /// The time of the multiprocessor that has the most blocks.
  double timeOf(const Candidate &candidate, int64_t rows) const {
    int64_t blocks = 0;
    for (const DecodedProduct &product : products)
      blocks += subject.volumeOr(product.batch, 1) * llvm::divideCeilSigned(rows, candidate.rows) *
                llvm::divideCeilSigned(product.weight.view.n.size, candidate.columns);
    StepCost cost = isSplit ? splitCost : mmaCost;
    if (candidate.wgmma)
      cost = wgmmaCost;
    auto height = static_cast<double>(candidate.rows);
    auto width = static_cast<double>(candidate.columns);
    double step = cost.column * width + cost.row * height + cost.result * height * width;
    return static_cast<double>(llvm::divideCeilSigned(blocks, target.multiprocessors)) *
           (blockCost + static_cast<double>(products.front().steps()) * step +
            epilogueCost * height * width);
  }

  Candidate bestFor(int64_t rows) const {
    // Splitting takes registers that taller blocks lack.
    constexpr int64_t tallestSplit = 32;
    auto usable = llvm::filter_to_vector(candidates, [&](const Candidate &candidate) {
      return isSplit ? candidate.rows <= tallestSplit : target.hasWgmma || !candidate.wgmma;
    });
    return *std::ranges::min_element(
        usable, {}, [&](const Candidate &candidate) { return timeOf(candidate, rows); });
  }

  /// Gives up the teams and stages that the depth has no use for, or that do not fit.
  mlir::Attribute scheduleOf(Candidate candidate) const {
    auto &[rows, columns, teamWarps, teams, stages, wgmma] = candidate;
    int64_t steps = products.front().steps();
    int64_t fewestStages = wgmma ? 3 : 2;
    while (teams > 1 && teams / 2 * teamWarps >= steps)
      teams /= 2;
    stages = std::min(stages, llvm::divideCeilSigned(steps, teams) + fewestStages - 1);
    auto schedule = [&] {
      return GpuQuantizedScheduleAttr::get(subject.context(), candidate.rows, candidate.columns,
                                           candidate.teams * candidate.teamWarps, candidate.teams,
                                           candidate.stages, candidate.wgmma);
    };
    auto exceeds = [&](int64_t bytes) {
      return llvm::any_of(products, [&](const DecodedProduct &product) {
        return product.sharedBytes(schedule()) > bytes;
      });
    };
    // Half of Hopper's shared memory is left to a second group, or to the next launch's first
    // steps.
    int64_t share = target.dynamicSharedBytes / (target.hasWgmma && !wgmma ? 2 : 1);
    while (stages > fewestStages && exceeds(share))
      --stages;
    while (teams > 1 && exceeds(target.dynamicSharedBytes))
      teams /= 2;
    return schedule();
  }

  const Subject &subject;
  ArrayRef<DecodedProduct> products;
  const GpuTarget &target;
  bool isSplit;
};

} // namespace

mlir::Attribute scheduleQuantizedProducts(const Subject &subject, const GpuTarget &gpu) {
  std::optional<SmallVector<DecodedProduct, 1>> products = DecodedProduct::match(subject.structure);
  if (!products)
    return nullptr;
  for (const DecodedProduct &product : *products)
    for (const DecodedProduct::Tiles &tiles : product.tiles)
      if (!subject.isConstantInEachLaunch(tiles.view.input))
        return nullptr;
  return QuantizedTiler(subject, *products, gpu).choose();
}

} // namespace tw::tiling
