// Schedules for products and convolutions on tensor cores.

#include "ir/analysis/MmaProduct.h"
#include "passes/tiling/ChooseSchedule.h"

namespace tw::tiling {
namespace {

/// The side of the smallest block.
constexpr int64_t panel = 64;
/// The pieces of a split depth run as a cluster, and no larger one is portable.
constexpr int64_t mostSplits = 8;

struct Block {
  int64_t rows, columns;
};

/// For `wgmma`, the larger first.
constexpr std::array<Block, 6> blocks{
    {{128, 256}, {128, 192}, {128, 128}, {128, 64}, {64, 128}, {64, 64}}};
/// Those that have registers enough for split operands.
constexpr std::array<Block, 4> splitBlocks{{{128, 128}, {128, 96}, {128, 64}, {64, 64}}};

/// Each product gets a variant for sizes that leave multiprocessors idle, which has the smallest
/// blocks and splits the depth, and one or two for larger sizes.
class MmaTiler {
public:
  MmaTiler(const Subject &subject, ArrayRef<MmaProduct> products, const GpuTarget &target)
      : subject(subject), structure(subject.structure), products(products), target(target),
        context(subject.context()), isSplit(products.front().isSplit),
        tf32(!isSplit && products.front().dtype == DType::F32),
        over(products.front().batch | products.front().rows) {
    if (products.size() == 1 && !structure.space.extents[products.front().n].asConstant())
      over |= IndexSet::of(products.front().n);
    else
      resultsAtPoint = panel * blocksAcross(panel);
  }

  /// `fallbacks` come after all schedules that use tensor cores.
  mlir::Attribute choose(ArrayRef<mlir::Attribute> fallbacks) const {
    auto among = [&](ArrayRef<int64_t> limits, SmallVector<mlir::Attribute> schedules) {
      llvm::append_range(schedules, fallbacks);
      return chooseBySize(structure, over, limits, schedules);
    };
    if (!target.hasWgmma || !llvm::all_of(products, std::mem_fn(&MmaProduct::suitsTma)))
      return among(sizeAt(2 * panel * panel), {smallMma(), largeMma()});

    SmallVector<int64_t> limits{sizeOfWave({panel, panel})};
    SmallVector<mlir::Attribute> schedules{forFewResults()};
    if (std::optional<int64_t> size = structure.space.volume(over).asConstant()) {
      schedules.push_back(bestFor(*size));
    } else {
      int64_t medium = sizeOfWave({2 * panel, 2 * panel});
      constexpr int64_t largeSpan = 16; // The next four powers of two stand for all above.
      schedules.push_back(bestFor(powersOfTwoIn(limits.back(), medium)));
      if (mlir::Attribute large = bestFor(powersOfTwoIn(medium, largeSpan * medium));
          large != schedules.back()) {
        limits.push_back(medium);
        schedules.push_back(large);
      }
    }
    if (!isSplit && !llvm::all_of(products, std::mem_fn(&MmaProduct::alwaysSuitsTma)))
      schedules.push_back(largeMma());
    return among(limits, schedules);
  }

private:
  int64_t guess(IndexSet indices) const {
    return subject.volumeOr(indices, typicalExtent.tensorCores);
  }

  /// Of all products together.
  int64_t blocksAcross(int64_t width) const {
    int64_t count = 0;
    for (const MmaProduct &product : products)
      count += llvm::divideCeilSigned(guess(IndexSet::of(product.n)), width);
    return count;
  }

  /// The volume of `over` at which each multiprocessor has this many results.
  int64_t sizeAt(int64_t results) const {
    return std::max<int64_t>(
        results * target.multiprocessors / std::max<int64_t>(resultsAtPoint, 1), 1);
  }

  /// The largest volume of `over` whose blocks all run at once, as a few more than one for each
  /// multiprocessor still do.
  int64_t sizeOfWave(Block block) const { return sizeAt(block.rows * block.columns * 5 / 4); }

  /// Above `low` and up to `high`: the sizes that people are most likely to use.
  static SmallVector<int64_t> powersOfTwoIn(int64_t low, int64_t high) {
    SmallVector<int64_t> sizes;
    for (auto size = static_cast<int64_t>(llvm::NextPowerOf2(low)); size <= high; size *= 2)
      sizes.push_back(size);
    return sizes;
  }

  /// The time at this volume of `over`, in units of what a line of an operand takes to reach a
  /// multiprocessor. On an H100 that is 1.5 ns.
  double timeOf(Block block, int64_t size) const {
    // What tensor cores take through a step in that time, and what an epilogue stores.
    constexpr double resultsInStep = 72;
    constexpr double resultsInEpilogue = 32;
    // Even copies that are hidden draw power, which a busy GPU pays for with its clock.
    constexpr double shareOfCopies = 0.3;
    // With split operands, a step takes this long for each row however few the columns are.
    constexpr double splittingOfRow = 3.9;
    const MmaProduct &first = products.front();
    int64_t rows =
        over.contains(first.n) ? llvm::divideCeilSigned(size, typicalExtent.tensorCores) : size;
    // Each matrix of a batch has blocks of its own.
    int64_t inMatrix = std::clamp<int64_t>(first.batch.empty() ? rows : guess(first.rows), 1,
                                           std::max<int64_t>(rows, 1));
    int64_t count = rows / inMatrix * llvm::divideCeilSigned(inMatrix, block.rows) *
                    blocksAcross(block.columns);
    auto waves = static_cast<double>(llvm::divideCeilSigned(count, target.multiprocessors));
    auto steps =
        static_cast<double>(guess(first.taps) * llvm::divideCeilSigned(guess(IndexSet::of(first.k)),
                                                                       first.stepDepth()));
    auto results = static_cast<double>(block.rows * block.columns);
    auto lines = static_cast<double>(block.rows + block.columns);
    double arithmetic = results / resultsInStep * static_cast<double>(first.stepCost());
    double splitting = isSplit ? static_cast<double>(block.rows) * splittingOfRow : 0;
    double step = std::max({arithmetic, splitting, lines}) + lines * shareOfCopies;
    return waves * (steps * step + results / resultsInEpilogue);
  }

  /// The schedule with the least geometric mean of its times at `sizes`.
  mlir::Attribute bestFor(ArrayRef<int64_t> sizes) const {
    auto productOfTimes = [&](Block block) {
      double product = 1;
      for (int64_t size : sizes)
        product *= timeOf(block, size);
      return product;
    };
    ArrayRef<Block> choices = isSplit ? ArrayRef(splitBlocks) : ArrayRef(blocks);
    return wgmma(*std::ranges::min_element(choices, {}, productOfTimes), 1);
  }

  /// The smallest blocks, with the depth split. A deep product of known size waits for its
  /// operands, so if its groups can have a multiprocessor each, they fill its shared memory.
  mlir::Attribute forFewResults() const {
    constexpr int64_t manySteps = 64;
    const MmaProduct &first = products.front();
    int64_t rows = structure.space.volume(over).asConstant().value_or(0);
    int64_t count = llvm::divideCeilSigned(rows, panel) * blocksAcross(panel);
    bool isAlone =
        !isSplit && first.batch.empty() && count <= target.multiprocessors &&
        4 * count > target.multiprocessors &&
        leastVolume(structure, reducedIndices(first.dot)) >= manySteps * first.stepDepth();
    return wgmma(blocks.back(), isAlone ? 2 : mostSplits, isAlone);
  }

  mlir::Attribute wgmma(Block block, int64_t splits, bool isAlone = false) const {
    int64_t mostStages = isAlone ? 12 : 8;
    // The epilogue's patches, the barriers and what a second group costs besides.
    constexpr int64_t otherBytes = (panel * panel * sizeof(float)) + 640;
    int64_t warpgroups = block.rows / panel;
    // Groups of one warpgroup run two at a time.
    int64_t bytes = (isAlone ? 2 : warpgroups) * (target.dynamicSharedBytes / 2 - otherBytes);
    bool prepacks = splitsAhead();
    if (isSplit && !prepacks)
      bytes -= MmaProduct::partStages * block.columns * MmaProduct::partBytes;
    int64_t stages = bytes / MmaProduct::slotBytes(block.rows, block.columns, prepacks);
    return GpuWgmmaScheduleAttr::get(context, block.rows, block.columns, warpgroups,
                                     std::min(stages, mostStages), splits, hasConstantRhs(), tf32,
                                     prepacks);
  }

  /// A weight's parts are half as large again as it. They replace it, unless some calls need it in
  /// f32, as one of a single row does. Only a model that is small beside the GPU keeps both.
  bool splitsAhead() const {
    constexpr int64_t smallModelBytes = int64_t{2} << 30; // Every Hopper has at least 80 GB.
    return hasConstantRhs() && llvm::all_of(products, [&](const MmaProduct &product) {
             return product.canPrepack(structure) &&
                    (subject.weightBytes <= smallModelBytes ||
                     (product.alwaysSuitsTma() && leastVolume(structure, product.rows) > 1));
           });
  }

  bool hasConstantRhs() const {
    return llvm::all_of(products, [&](const MmaProduct &product) {
      return product.right.view && subject.isConstantInEachLaunch(product.right.view->buffer);
    });
  }

  mlir::Attribute smallMma() const {
    return GpuMmaScheduleAttr::get(context, panel, panel, /*warps=*/4, /*stages=*/4, mostSplits,
                                   tf32);
  }

  /// Three stages are what the 99 KB of the smallest GPUs hold.
  mlir::Attribute largeMma() const {
    // A sum of f64 takes two registers.
    if (products.front().dtype == DType::F64)
      return GpuMmaScheduleAttr::get(context, 2 * panel, panel, /*warps=*/4, /*stages=*/3, 1, tf32);
    int64_t width = blocksAcross(panel) > std::ssize(products) ? 2 * panel : panel;
    // Warps with 64 by 64 results read shared memory least, but more warps gather operands sooner.
    int64_t warps =
        llvm::all_of(products, std::mem_fn(&MmaProduct::alwaysSuitsTma)) ? 4 : 4 * width / panel;
    return GpuMmaScheduleAttr::get(context, 2 * panel, width, warps, /*stages=*/3, 1, tf32);
  }

  const Subject &subject;
  const KernelStructure &structure;
  ArrayRef<MmaProduct> products;
  const GpuTarget &target;
  mlir::MLIRContext *context;
  bool isSplit, tf32;
  /// The indices whose volume decides among the variants, and the results for each of their points.
  IndexSet over;
  int64_t resultsAtPoint = 1;
};

} // namespace

mlir::Attribute scheduleMmaProducts(const Subject &subject, const GpuTarget &gpu,
                                    mlir::Attribute plain) {
  std::optional<SmallVector<MmaProduct, 1>> products =
      MmaProduct::matchForMma(subject.structure, /*tf32=*/false);
  if (!products && subject.target.precision == Precision::Tf32)
    products = MmaProduct::match(subject.structure, /*tf32=*/true);
  if (!products && plain && gpu.hasWgmma)
    products = MmaProduct::matchSplit(subject.structure);
  if (!products)
    return nullptr;
  Expr excess = 0;
  for (const MmaProduct &product : *products) {
    if (product.isSplit && !product.suitsTma())
      return nullptr;
    excess += product.excessDepth(subject.structure);
  }
  // Only `wgmma` splits, so then the plain product also takes the sizes that TMA cannot address.
  bool mayMisalign = products->front().isSplit &&
                     !llvm::all_of(*products, std::mem_fn(&MmaProduct::alwaysSuitsTma));
  MmaTiler tiler(subject, *products, gpu);
  if (!plain || (provablyAtMost(excess, 0) && !mayMisalign))
    return tiler.choose({});
  return provablyAtMost(1, excess) ? plain : tiler.choose(plain);
}

} // namespace tw::tiling
