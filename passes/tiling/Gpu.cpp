// Schedules that any GPU can run. Tensor cores have the first say where there are some.

#include "ir/analysis/Walk.h"
#include "passes/tiling/ChooseSchedule.h"

#include <bit>
#include <cmath>

namespace tw::tiling {
namespace {

/// Enough warps for a multiprocessor to switch among, and few enough that several groups fit on it.
constexpr int64_t usualThreads = 256;
/// The lanes of a product's vectors, and of any other that does not hold narrower elements.
constexpr int64_t usualLanes = 4;
/// Groups that keep a large GPU's hundred or so multiprocessors busy.
constexpr int64_t enoughGroups = 256;

/// A square of results for a group, the depth of one step, and a square for each thread.
struct Blocks {
  int64_t block, depth, tile;
};
/// Both take `usualThreads`. Large tiles read shared memory half as often, but need a large product
/// to fill the GPU.
constexpr Blocks small{64, 16, 4}, large{128, 16, 8};

class GpuTiler {
public:
  GpuTiler(const Subject &subject, const GpuTarget &target)
      : subject(subject), structure(subject.structure), target(target), context(subject.context()),
        mostThreads(static_cast<int64_t>(std::bit_floor<uint64_t>(target.maxGroupSize))) {}

  mlir::Attribute choose() const {
    if (std::optional<Walk> walk = Walk::match(structure))
      return forWalk(*walk);
    if (!subject.enabled.has(Optimization::Tile))
      return forLoops();
    bool usesTensorCores =
        target.hasTensorCores() && subject.enabled.has(Optimization::TensorCores);
    if (mlir::Attribute flash = usesTensorCores ? scheduleFlashAttention(subject, target) : nullptr)
      return flash;
    if (std::optional<Attention> attention = Attention::match(structure))
      if (std::optional<Blocks> blocks = fit(small, dtypeOf(attention->q), true))
        return GpuAttentionScheduleAttr::get(context, blocks->block, blocks->depth, blocks->tile);
    if (mlir::Attribute quantized =
            usesTensorCores ? scheduleQuantizedProducts(subject, target) : nullptr)
      return quantized;
    mlir::Attribute plainProduct;
    if (auto products = Product::match(structure))
      if (std::optional<Blocks> blocks = forProduct(products->front()))
        plainProduct =
            GpuProductScheduleAttr::get(context, blocks->block, blocks->depth, blocks->tile);
    if (mlir::Attribute onTensorCores =
            usesTensorCores ? scheduleMmaProducts(subject, target, plainProduct) : nullptr)
      return onTensorCores;
    if (plainProduct)
      return plainProduct;
    if (std::optional<Window> window = Window::match(structure);
        window && window->isSmall(structure))
      return forWindow(*window);
    std::optional<RowProgram> rows = RowProgram::match(structure);
    if (rows && rows->sweepsWell(structure))
      return forRows(*rows);
    if (rows && rows->reducesColumns(structure))
      return forColumns(*rows);
    return forLoops();
  }

private:
  int64_t guess(IndexSet indices) const { return subject.volumeOr(indices, typicalExtent.gpu); }

  /// The power of two that turns `threads` into enough.
  static int64_t piecesToFill(int64_t threads) {
    uint64_t pieces = enoughGroups * usualThreads / std::max<int64_t>(threads, 1);
    return static_cast<int64_t>(std::bit_ceil(pieces));
  }

  int64_t widestLanes() const {
    auto elementOf = [](Value buffer) { return cast<BufferType>(buffer.getType()).getDtype(); };
    int64_t widest = 1;
    for (Value buffer : KernelOp(structure.kernel).getOutputs())
      widest = std::max(widest, sizeOf(elementOf(buffer)));
    bool hasHalves = llvm::any_of(KernelOp(structure.kernel).getBody()->getArguments(),
                                  [&](Value buffer) { return isHalf(elementOf(buffer)); });
    return std::min(hasHalves ? 2 * usualLanes : usualLanes, subject.target.vectorBytes / widest);
  }

  /// Vectors pay only if every row starts on one.
  int64_t lanesAlong(unsigned index) const { return lanesAlong(index, widestLanes()); }
  int64_t lanesAlong(unsigned index, int64_t lanes) const {
    while (!exactDiv(structure.space.extents[index], lanes))
      lanes /= 2;
    return lanes;
  }

  mlir::Attribute forLoops() const {
    auto storesByte = [](StoreOp store) { return isByte(dtypeOf(store.getValue())); };
    int64_t lanes = llvm::all_of(KernelOp(structure.kernel).getOps<StoreOp>(), storesByte)
                        ? 2 * usualLanes
                        : widestLanes();
    for (const Part &part : structure.parts) {
      std::optional<unsigned> column =
          innermostIndex(StoreOp(part.stores.front()).getOffset(), part.indices);
      // A thread that reduces has work enough, and such kernels are short of threads.
      if (!column || !structure.isPlain(part))
        lanes = 1;
      else if (part.indices.size() > 1)
        lanes = lanesAlong(*column, lanes);
    }
    return GpuLoopsScheduleAttr::get(context, lanes, std::min(usualThreads, mostThreads));
  }

  mlir::Attribute forWindow(const Window &window) const {
    // Two windows save a third of a 3 by 3 window's loads, and still leave threads enough.
    return GpuWindowScheduleAttr::get(context, std::min(lanesAlong(window.column), usualLanes),
                                      window.across ? 2 : 1, std::min(usualThreads, mostThreads));
  }

  /// The first stage takes as long as a piece is, and the second as long as there are pieces.
  mlir::Attribute forWalk(const Walk &walk) const {
    constexpr int64_t mostPieces = 256;
    constexpr int64_t shortRow = 64;
    int64_t steps = subject.volumeOr(walk.over, mostPieces * mostPieces);
    bool isWhole = isa<UpdateOp>(walk.op) || steps <= shortRow ||
                   guess(walk.rows) >= enoughGroups * usualThreads;
    auto balanced = isWhole ? 1 : std::bit_floor(static_cast<uint64_t>(std::sqrt(steps)));
    int64_t pieces = std::min(static_cast<int64_t>(balanced), mostPieces);
    // A scan adds up its pieces in bundles, so it can have as many as fill the GPU.
    if (isa<PrefixOp>(walk.op) && pieces == mostPieces)
      pieces = std::max(pieces, piecesToFill(subject.volumeOr(walk.rows, 1)));
    return GpuWalkScheduleAttr::get(context, std::min(usualThreads / 2, mostThreads), pieces);
  }

  mlir::Attribute forRows(const RowProgram &rows) const {
    int64_t lanes = lanesAlong(rows.column);
    // Four vectors for each thread keep loads in flight, or three of 16-bit floats, which take
    // twice the registers once widened. Past sixteen the registers run short.
    int64_t usualVectors = lanes > usualLanes ? 3 : 4;
    constexpr int64_t mostVectors = 16;
    std::optional<int64_t> width =
        structure.space.volume(rows.runs | IndexSet::of(rows.column)).asConstant();
    int64_t vectors = std::max<int64_t>(width.value_or(typicalExtent.gpu) / lanes, 1);
    // A row's threads should together read whole cache lines.
    constexpr int64_t vectorsInLine = 8;
    int64_t wanted = std::max(vectors / usualVectors, std::min(vectors, vectorsInLine));
    int64_t rowThreads =
        std::min(static_cast<int64_t>(std::bit_floor<uint64_t>(wanted)), mostThreads);
    int64_t threads = std::clamp(usualThreads / 2, rowThreads, mostThreads);
    bool inRegisters = width && rows.runs.empty() && vectors <= mostVectors * rowThreads;

    int64_t splits = 1;
    if (rows.isPlainReduction() && !inRegisters) {
      if (subject.volumeOr(rows.rows, INT64_MAX) < enoughGroups || rowThreads > usualThreads)
        rowThreads = threads = std::min(usualThreads, mostThreads);
      splits = splitsFor(rows, rowThreads);
    }
    return GpuRowsScheduleAttr::get(context, lanes, threads, rowThreads, inRegisters, splits);
  }

  /// Neighbouring threads take neighbouring results, and so read neighbouring memory.
  mlir::Attribute forColumns(const RowProgram &rows) const {
    return GpuRowsScheduleAttr::get(context, 1, std::min(usualThreads, mostThreads), 1,
                                    /*in_registers=*/false, splitsFor(rows, 1));
  }

  /// Each call works out how many pieces its own sizes need. This is their limit.
  int64_t splitsFor(const RowProgram &rows, int64_t rowThreads) const {
    constexpr int64_t groupsInTurn = 4;     // Streaming takes more threads than arithmetic does.
    constexpr int64_t mostSplits = 1 << 14; // One group adds them up in a few microseconds.
    return std::min(piecesToFill(subject.volumeOr(rows.rows, 1) * rowThreads / groupsInTurn),
                    mostSplits);
  }

  std::optional<Blocks> forProduct(const Product &product) const {
    int64_t rows = guess(product.rows);
    int64_t columns = guess(IndexSet::of(product.n));
    int64_t groups = guess(product.batch) * (columns / large.block) * (rows / large.block);
    bool isLarge = groups >= enoughGroups / 2 && dtypeOf(product.lhs) != DType::F64;
    Blocks blocks = isLarge ? large : small;
    // A deep product has pieces enough to fill the GPU with blocks that just fit its results.
    if (product.isDeep(structure) == 1)
      while (blocks.block > blocks.depth && blocks.block / 2 >= std::max(rows, columns))
        blocks.block /= 2;
    return fit(blocks, dtypeOf(product.lhs), false);
  }

  /// Shrinks `blocks` to the device's limits. Shared memory holds two steps of both operands, and
  /// for attention a block of weights and what the threads of a row exchange.
  std::optional<Blocks> fit(Blocks blocks, DType dtype, bool isAttention) const {
    for (; blocks.block >= 2 * blocks.tile; blocks.block /= 2) {
      blocks.depth = std::min(blocks.depth, blocks.block);
      int64_t threads = (blocks.block / blocks.tile) * (blocks.block / blocks.tile);
      int64_t rows = 4 * blocks.depth + (isAttention ? blocks.block : 0);
      int64_t elements =
          rows * (blocks.block + usualLanes) + (isAttention ? 2 * threads * blocks.tile : 0);
      if (threads <= target.maxGroupSize && elements * sizeOf(dtype) <= target.sharedBytes)
        return blocks;
    }
    return std::nullopt;
  }

  const Subject &subject;
  const KernelStructure &structure;
  const GpuTarget &target;
  mlir::MLIRContext *context;
  int64_t mostThreads;
};

} // namespace

mlir::Attribute scheduleForGpu(const Subject &subject, const GpuTarget &gpu) {
  return GpuTiler(subject, gpu).choose();
}

mlir::Attribute chooseBySize(const KernelStructure &structure, IndexSet over,
                             ArrayRef<int64_t> limits, ArrayRef<mlir::Attribute> schedules) {
  SmallVector<mlir::Attribute> kept(schedules);
  if (std::optional<int64_t> size = structure.space.volume(over).asConstant()) {
    kept = {schedules[llvm::lower_bound(limits, *size) - limits.begin()]};
    llvm::append_range(kept, schedules.drop_front(limits.size() + 1));
    limits = {};
  }
  if (kept.size() == 1)
    return kept.front();
  mlir::Builder builder(kept.front().getContext());
  return GpuChoiceScheduleAttr::get(
      builder.getContext(), builder.getDenseI64ArrayAttr(llvm::to_vector_of<int64_t>(over.list())),
      builder.getDenseI64ArrayAttr(limits), builder.getArrayAttr(kept));
}

} // namespace tw::tiling
