// Schedules for a CPU, from its vector width, its registers and its caches.

#include "ir/analysis/DotProduct.h"
#include "ir/analysis/Interleaving.h"
#include "ir/analysis/Stencil.h"
#include "ir/analysis/Walk.h"
#include "passes/tiling/ChooseSchedule.h"
#include "passes/tiling/SmallWeights.h"
#include "passes/tiling/WinogradWeights.h"

namespace tw::tiling {
namespace {

/// A task that streams this many elements takes a few microseconds: long beside the cost of
/// claiming it, and short enough to balance the threads.
constexpr int64_t streamingTaskSize = 8192;
/// Each result of a window reads several elements.
constexpr int64_t windowTaskSize = streamingTaskSize / 2;
/// Independent sums that cover an addition's latency.
constexpr int64_t sumsInFlight = 4;
/// Each row of a product's tile takes an address register, and x86 has few.
constexpr int64_t maxTileRows = 8;
/// With so few rows a product waits for its weights, whichever registers multiply them.
constexpr int64_t rowsWithoutMatrix = 3;
/// The caches that the blocks along a sum are cut for. Those blocks decide the order of the sum, so
/// they must not follow this machine's caches, or a compiled file and the JIT would differ.
constexpr int64_t usualL1Bytes = int64_t{32} << 10;
constexpr int64_t usualL2Bytes = int64_t{512} << 10;
/// The head size of BERT and GPT-2, which is assumed where attention's is symbolic.
constexpr int64_t typicalHeadSize = 64;

class CpuTiler {
public:
  explicit CpuTiler(const Subject &subject)
      : subject(subject), structure(subject.structure), target(subject.target),
        context(subject.context()) {}

  mlir::Attribute choose() const {
    if (Walk::match(structure))
      return WalkScheduleAttr::get(context, streamingLanes(), streamingTaskSize);
    if (!subject.enabled.has(Optimization::Tile))
      return forLoops();
    if (std::optional<Attention> attention = Attention::match(structure))
      return forAttention(*attention);
    if (std::optional<Stencil> stencil = Stencil::match(structure);
        stencil && repays(*stencil) && hasSuitableWeights(*stencil))
      return forStencil(*stencil);
    if (auto products = Product::match(structure, /*takesSiblings=*/true);
        products && !products->front().siblings.empty() && suitsSiblings(products->front()))
      return forProducts(*products);
    if (auto products = Product::match(structure); products && !isTiny(products->front()))
      return preferLowBit(subject, forProducts(*products));
    if (std::optional<Window> window = Window::match(structure);
        window && (window->isSmall(structure) || readsAcrossTaps(*window)) &&
        !readsAlongTaps(*window))
      return WindowScheduleAttr::get(context, streamingLanes(), windowsInTile(*window),
                                     windowTaskSize);
    if (std::optional<RowProgram> rows = RowProgram::match(structure);
        rows && !isNarrow(*rows) &&
        (rows->sweepsWell(structure) || rows->reducesColumns(structure)))
      return forRows(*rows);
    return forLoops();
  }

private:
  int64_t extentOr(unsigned index, int64_t guess) const {
    return std::max<int64_t>(1, subject.volumeOr(IndexSet::of(index), guess));
  }

  /// As many as fill a register with the widest type that is computed at every point. Bytes count
  /// as words, since most arithmetic on them widens.
  int64_t streamingLanes() const {
    DType widest = DType::F32;
    for (Operation &op : *KernelOp(structure.kernel).getBody()) {
      bool writes = isa<StoreOp, UpdateOp>(op);
      Value value = writes ? op.getOperand(0) : op.getResult(0);
      if (dtypeOf(value) == DType::F64 || (writes && sizeOf(dtypeOf(value)) == 8))
        widest = DType::F64;
    }
    return target.lanesOf(widest);
  }

  /// The most rows whose sums fit beside one row of the right operand and a broadcast.
  int64_t tileRows(int64_t vectors, int64_t temporaries = 0) const {
    return std::min(maxTileRows, (target.vectorRegisters - vectors - 1 - temporaries) / vectors);
  }

  /// The size of equal blocks, none above `limit`, that cover `extent`.
  static int64_t evenBlock(int64_t extent, int64_t limit) {
    return llvm::divideCeilSigned(extent, llvm::divideCeilSigned(extent, limit));
  }

  /// True if a window's own rows fill vectors, while those of neighbouring windows lie far apart.
  bool readsAlongTaps(const Window &window) const {
    constexpr int64_t shortestRowOfTaps = 7;
    // Up to here, a load with a stride is a few whole vectors and a shuffle.
    constexpr int64_t longestCheapStride = 4;
    FoldOp fold = window.fold;
    unsigned tap = fold.getOver().back();
    auto liesApart = [&](Operation *op) {
      auto load = dyn_cast<LoadOp>(op);
      return load && !provablyAtMost(load.getOffset().strideOf(window.column).value_or(INT32_MAX),
                                     longestCheapStride);
    };
    return RowProgram::match(structure) && structure.contiguityOf(fold.getInput(), tap) > 0 &&
           llvm::any_of(structure.slice(fold.getInput()), liesApart) &&
           extentOr(tap, 1) >= shortestRowOfTaps;
  }

  /// True of one row of taps whose windows lie side by side, as in a pass of a separable pool.
  bool readsAcrossTaps(const Window &window) const {
    FoldOp fold = window.fold;
    return fold.getOver().size() == 1 && window.across && fold.getInput().getDefiningOp<LoadOp>() &&
           structure.contiguityOf(fold.getInput(), window.column) > 0;
  }

  /// A quarter of the registers for their sums, in tiles that cover a known width evenly.
  int64_t windowsInTile(const Window &window) const {
    if (!window.across)
      return 1;
    std::optional<int64_t> width = structure.space.extents[*window.across].asConstant();
    return width > 0 ? evenBlock(width.value_or(1), target.vectorRegisters / 4) : sumsInFlight;
  }

  /// True if a whole row of a product takes less time than finding its place in a register tile.
  bool isTiny(const Product &product) const {
    return !product.isInteger() && product.taps.empty() &&
           extentOr(product.n, INT64_MAX) <= shortestVector &&
           extentOr(product.k, INT64_MAX) <= shortestVector;
  }

  /// True if the rows are so short that the lanes had better run across them.
  bool isNarrow(const RowProgram &rows) const {
    return rows.runs.empty() && !rows.rows.empty() &&
           provablyAtMost(structure.space.extents[rows.column], shortestVector) &&
           llvm::all_of(structure.parts, [&](const Part &part) {
             return !part.indices.contains(rows.column) || interleavedIndex(structure, part);
           });
  }

  /// The lookups that find another place for each element.
  int64_t countGathers() const {
    return llvm::count_if(KernelOp(structure.kernel).getBody()->getOps<LookupOp>(),
                          [&](LookupOp op) {
                            return llvm::any_of(op.getIndices(), [&](Value index) {
                              return structure.indicesOf(index) == structure.parts.front().indices;
                            });
                          });
  }

  mlir::Attribute forLoops() const {
    constexpr int64_t costOfGather = 16; // In streamed elements.
    int64_t work = 1 + costOfGather * countGathers();
    for (Operation &op : *KernelOp(structure.kernel).getBody())
      for (unsigned index : reducedIndices(&op).list())
        work = std::max(work, extentOr(index, typicalExtent.cpu));
    // So that even a small tensor is shared out, a function's loop counts as many steps.
    KernelOp(structure.kernel).walk([&](RepeatOp) { work = std::max(work, typicalExtent.cpu); });
    int64_t lanes = streamingLanes();
    if (llvm::all_of(structure.parts, [&](const Part &part) {
          std::optional<unsigned> column =
              innermostIndex(StoreOp(part.stores.front()).getOffset(), part.indices);
          return column && extentOr(*column, typicalExtent.cpu) < shortestVector &&
                 !interleavedIndex(structure, part) && !structure.indexAlongLookups(part);
        }))
      lanes = 1;
    // However long the reductions are, a task has vectors enough to overlap their sums.
    return LoopsScheduleAttr::get(context, lanes,
                                  std::max(streamingTaskSize / work, sumsInFlight * lanes));
  }

  mlir::Attribute forRows(const RowProgram &rows) const {
    int64_t lanes = streamingLanes();
    // The other half of the registers holds sums, constants and the formula's temporaries.
    bool fits = rows.runs.empty() && rows.sweepsWell(structure) &&
                extentOr(rows.column, INT64_MAX) <= lanes * target.vectorRegisters / 2;
    // A pipeline's folds run side by side, so with many of them each needs fewer sums in flight.
    bool isCrowded = std::ssize(rows.folds) * sumsInFlight > target.vectorRegisters / 2;
    return RowsScheduleAttr::get(context, lanes, fits, isCrowded ? sumsInFlight / 2 : sumsInFlight,
                                 streamingTaskSize);
  }

  bool canPrepack(const Product &product) const {
    LoadOp load = product.packableRhs(structure);
    return load && subject.enabled.has(Optimization::Prepack) &&
           subject.isConstantInEachLaunch(positionOf(load.getBuffer()));
  }

  bool suitsSiblings(const Product &first) const {
    return !first.isInteger() && first.isDeep(structure) == 0 && !hasDotProductFor(first, true) &&
           llvm::all_of(first.withSiblings(),
                        [&](const Product &each) { return canPrepack(each); });
  }

  bool hasDotProductFor(const Product &product, bool prepacked) const {
    bool signsAgree = dtypeOf(narrowBehind(product.lhs)) == dtypeOf(narrowBehind(product.rhs));
    return suitsDotProduct(structure, product, prepacked) &&
           (product.isInteger() ? target.hasByteDot && signsAgree == target.isArm()
                                : target.hasBf16Dot);
  }

  /// The bytes of a row of the left operand.
  int64_t rowBytes(const Product &product) const {
    return extentOr(product.k, typicalExtent.cpu) *
           std::max<int64_t>(subject.volumeOr(product.taps, 1), 1) *
           sizeOf(dtypeOf(narrowBehind(product.lhs)));
  }

  bool repaysMatrixTiles(const Product &product) const {
    // A shallower register tile is done before matrix registers have passed their sums on.
    constexpr int64_t fewestBytes = 64;
    return target.hasMatrixTiles && rowBytes(product) >= fewestBytes &&
           subject.volumeOr(product.rows, typicalExtent.cpu) > rowsWithoutMatrix;
  }

  ProductScheduleAttr forMatrixTiles(const Product &product, bool prepacked) const {
    constexpr int64_t side = 32; // Of the four matrix registers of sums.
    int64_t lanes = target.lanesOf(DType::F32);
    int64_t size = sizeOf(dtypeOf(narrowBehind(product.lhs)));
    // With the whole depth in one block, a thread packs its rows once for all columns.
    int64_t deepest = (prepacked ? 8192 : 1024) / size;
    int64_t run =
        alignUp(evenBlock(extentOr(product.k, deepest), deepest), sizeOf(DType::F32) / size);
    int64_t runs = std::max<int64_t>(subject.volumeOr(product.taps, 1), 1);
    int64_t blockK =
        run * (run < extentOr(product.k, deepest) ? 1 : evenBlock(runs, deepest / run));
    // A tile's sums share L1 with its rows.
    int64_t widest = blockK * size > 512 ? 64 : 128;
    int64_t blockN = alignUp(evenBlock(extentOr(product.n, widest), widest), side);
    int64_t blockM =
        std::clamp<int64_t>(target.l2Bytes / 2 / (blockK * size) / side * side, side, 256);
    return ProductScheduleAttr::get(context, lanes, rowsWithoutMatrix,
                                    blockN % (2 * side) == 0 ? 2 * side : side, blockM, blockN,
                                    blockK, prepacked, true, false, true);
  }

  ProductScheduleAttr forProducts(ArrayRef<Product> products) const {
    const Product &first = products.front();
    DType dtype = dtypeOf(first.lhs);
    int64_t lanes = target.lanesOf(dtype);
    bool prepacked =
        llvm::all_of(products, [&](const Product &product) { return canPrepack(product); });
    bool dots = llvm::all_of(
        products, [&](const Product &product) { return hasDotProductFor(product, prepacked); });
    if (dots && repaysMatrixTiles(first))
      return forMatrixTiles(first, prepacked);
    bool isSmall = !dots && prepacked && !target.isArm() && hasSmallWeights(subject, products);
    // The operands stay narrow in the caches, unless they are floats that are widened to be packed.
    int64_t size = sizeOf(dots || first.isInteger() ? dtypeOf(narrowBehind(first.rhs)) : dtype);
    bool widensLhs = first.isInteger() && !dots && !isSmall;

    // An eighth of the registers for the right operand leaves room for 6 rows of sums: 6 by 16
    // floats with AVX2 and 6 by 64 with AVX-512.
    int64_t columns = extentOr(first.n, typicalExtent.cpu);
    int64_t vectors = std::min(target.vectorRegisters / 8, llvm::divideCeilSigned(columns, lanes));
    // Bytes are multiplied so fast that a narrower last strip shows, so three vectors may be
    // better.
    if (dots && first.isInteger() && vectors == 4 && columns % (4 * lanes) != 0 &&
        columns % (3 * lanes) == 0)
      vectors = 3;
    int64_t tileN = vectors * lanes;

    // A block of the right operand fills a quarter of L2, beside the next one. It is as deep as
    // can be, unless each block of columns has to pack the left operand anew.
    constexpr int64_t fewestLines = 2;
    constexpr int64_t linesToRepayPacking = 8;
    int64_t line = cacheLineBytes / sizeOf(dtype);
    bool packsLhs =
        widensLhs || llvm::any_of(products, [&](const Product &product) {
          return !product.directLoad(dots || isSmall ? narrowBehind(product.lhs) : product.lhs);
        });
    int64_t elements = usualL2Bytes / 4 / size;
    int64_t narrowest = alignUp((packsLhs ? linesToRepayPacking : fewestLines) * line, tileN);
    int64_t deepest = elements / narrowest;
    int64_t run = alignUp(evenBlock(extentOr(first.k, deepest), deepest), sizeOf(dtype) / size);
    int64_t runs = subject.volumeOr(first.taps, 1);
    int64_t blockK = run * (run < extentOr(first.k, deepest)
                                ? 1
                                : evenBlock(std::max<int64_t>(runs, 1), deepest / run));
    // A shallow block is wider, as long as it stays near L1, so that the results are written in
    // long runs.
    constexpr int64_t mostLines = 32;
    int64_t widest = std::clamp(target.l1Bytes / size / blockK / narrowest * narrowest, narrowest,
                                std::max(narrowest, mostLines * line));
    // A task takes its columns of every sibling.
    widest = std::max(widest / (1 + std::ssize(first.siblings)), tileN);
    int64_t blockN = alignUp(evenBlock(extentOr(first.n, widest), widest), tileN);
    // Each block of rows has to pack the right operand, or to fetch it from memory. But where the
    // left one can stay in L2 without that costing much, it should.
    constexpr int64_t usualRows = 256;
    constexpr int64_t rowsBeyondL2 = 1024;
    int64_t rowsInL2 = target.l2Bytes / 2 / (blockK * size * (widensLhs ? 2 : 1));
    int64_t blockM =
        packsLhs || rowsInL2 >= usualRows ? std::min(rowsInL2, usualRows) : rowsBeyondL2;
    // Without a dot product, bytes take a register for their products, and one more for a vector
    // of ones or for widening the weights.
    int64_t temporaries = first.isInteger() && !dots ? 2 : 0;
    return ProductScheduleAttr::get(context, lanes, tileRows(vectors, temporaries), tileN, blockM,
                                    blockN, blockK, prepacked, dots, isSmall, false);
  }

  /// With fewer channels the plain sum is so short that Winograd's method rounds over twice as
  /// much, and with fewer filters the transforms cost more than they save. Those who ask for f64
  /// want its last bits.
  bool repays(const Stencil &stencil) const {
    constexpr int64_t fewestChannels = 32;
    constexpr int64_t fewestFilters = 16;
    return subject.enabled.has(Optimization::Winograd) &&
           dtypeOf(stencil.product.lhs) == DType::F32 && canPrepack(stencil.product) &&
           stencil.channels >= fewestChannels && extentOr(stencil.product.n, 0) >= fewestFilters;
  }

  bool hasSuitableWeights(const Stencil &stencil) const {
    unsigned input = positionOf(LoadOp(stencil.weights).getBuffer());
    return llvm::all_of(subject.launches, [&](LaunchOp launch) {
      return suitWinograd(launch.getInputs()[input], stencil, structure);
    });
  }

  mlir::Attribute forStencil(const Stencil &stencil) const {
    constexpr int64_t vectors = 2;
    constexpr int64_t points = 36; // Of a transformed patch.
    int64_t lanes = target.lanesOf(DType::F32);
    int64_t rows = tileRows(vectors);
    // The transformed inputs should stay in L2, but the weights' transform takes some tiles to
    // repay.
    constexpr int64_t fewestTiles = 5;
    constexpr int64_t mostTiles = 8;
    int64_t fitting = target.l2Bytes / 2 / (points * stencil.channels * sizeOf(DType::F32));
    int64_t patches = std::clamp<int64_t>(fitting / rows, fewestTiles, mostTiles) * rows;
    // A third of a block's transformed weights is in L1 at a time. A shorter block rounds less,
    // which keeps the method within its limit where the plain sum is short too.
    constexpr int64_t channelsInBlock = 32;
    int64_t depth = stencil.channels < 2 * channelsInBlock ? channelsInBlock / 2 : channelsInBlock;
    return WinogradScheduleAttr::get(context, lanes, rows, vectors * lanes, patches, depth);
  }

  mlir::Attribute forAttention(const Attention &attention) const {
    DType dtype = dtypeOf(attention.q);
    int64_t lanes = target.lanesOf(dtype);
    // Two vectors of queries keep the multipliers busy, and waste little on a short sequence.
    int64_t vectors =
        attention.query && extentOr(*attention.query, typicalExtent.cpu) > lanes ? 2 : 1;
    int64_t rows = tileRows(vectors);
    // Packing a block of keys and values is repaid by this many queries.
    constexpr int64_t blockQueries = 256;
    // The block's keys, or its values, fill L1. But each block rescales the outputs, which takes a
    // few tiles to repay, and its scores must fit beside it.
    constexpr int64_t fewestTiles = 4;
    constexpr int64_t mostTiles = 48;
    int64_t width = std::max(extentOr(attention.depth, typicalHeadSize),
                             extentOr(attention.column, typicalHeadSize));
    int64_t keys = usualL1Bytes / (width * sizeOf(dtype));
    return AttentionScheduleAttr::get(
        context, lanes, rows, vectors * lanes, blockQueries,
        std::clamp<int64_t>(llvm::divideCeilSigned(keys, rows), fewestTiles, mostTiles) * rows);
  }

  const Subject &subject;
  const KernelStructure &structure;
  const Target &target;
  mlir::MLIRContext *context;
};

} // namespace

mlir::Attribute scheduleForCpu(const Subject &subject) { return CpuTiler(subject).choose(); }

} // namespace tw::tiling
