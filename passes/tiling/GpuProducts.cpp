// Schedules for a GPU's products and attention. Tensor cores have the first say, except where a
// product is too thin to fill their blocks.

#include "ir/analysis/MmaProduct.h"
#include "passes/tiling/GpuSubject.h"

namespace tw::tiling {
namespace {

/// A square of results for a group, the depth of one step, and a square for each thread.
struct Blocks {
  int64_t block, depth, tile;
};
/// Both take `usualThreads`. Large tiles read shared memory half as often, but need a large product
/// to fill the GPU.
constexpr Blocks small{64, 16, 4}, large{128, 16, 8};

/// Shrinks `blocks` to the device's limits. Shared memory holds two steps of both operands, and
/// for attention a block of weights and what the threads of a row exchange.
std::optional<Blocks> fit(Blocks blocks, const GpuTarget &gpu, DType dtype, bool isAttention) {
  for (; blocks.block >= 2 * blocks.tile; blocks.block /= 2) {
    blocks.depth = std::min(blocks.depth, blocks.block);
    int64_t threads = (blocks.block / blocks.tile) * (blocks.block / blocks.tile);
    int64_t rows = 4 * blocks.depth + (isAttention ? blocks.block : 0);
    int64_t elements =
        rows * (blocks.block + usualLanes) + (isAttention ? 2 * threads * blocks.tile : 0);
    if (threads <= gpu.maxGroupSize && elements * sizeOf(dtype) <= gpu.sharedBytes)
      return blocks;
  }
  return std::nullopt;
}

class ProductTiler {
public:
  ProductTiler(const GpuSubject &subject, const Product &product)
      : subject(subject), structure(subject.structure), product(product),
        columns(IndexSet::of(product.n)), depth(reducedIndices(product.dot)) {}

  mlir::Attribute choose() const {
    // Up to here, a reduction for each result has too little to share among threads.
    constexpr int64_t shallow = 32;
    std::optional<RowProgram> rows = RowProgram::match(structure, /*takesDots=*/true);
    if (rows && product.batch.empty() && isAtMost(columns, usualLanes) &&
        !isAtMost(depth, shallow) && !isAtMost(product.rows, small.block))
      return scheduleGpuRows(subject, *rows, product.lhs);
    if (prefersDirect(shallow))
      return direct();
    mlir::Attribute chosen = inBlocks();
    if (!chosen)
      return nullptr;
    // A vector by a matrix runs at the memory's rate, but f32 in blocks does not.
    if (rows && !(subject.usesTensorCores() && narrowBehind(product.lhs) != product.lhs))
      chosen = chooseBySize(structure, product.rows, 1,
                            {scheduleGpuRows(subject, *rows, product.rhs), chosen});
    constexpr int64_t tinyProduct = int64_t{32} * 32 * 16;
    if (product.batch.empty())
      return chosen;
    return chooseBySize(structure, product.rows | columns | depth, tinyProduct, {direct(), chosen});
  }

private:
  bool isAtMost(IndexSet indices, int64_t limit) const {
    return provablyAtMost(structure.space.volume(indices), limit);
  }

  bool prefersDirect(int64_t shallow) const {
    auto onTensorCores =
        subject.usesTensorCores() ? MmaProduct::match(structure, /*tf32=*/false) : std::nullopt;
    if (onTensorCores && (product.isInteger() || onTensorCores->front().suitsTma()))
      return false;
    // Blocks would mostly multiply padding, or gather windows one element at a time.
    constexpr int64_t deepestOfFew = 256;
    int64_t fewColumns = product.batch.empty() ? 8 : 16;
    bool fillsBlocks = product.taps.empty() && !isAtMost(columns, small.block / 2);
    return isAtMost(depth, fillsBlocks ? small.depth : shallow) ||
           (isAtMost(columns, fewColumns) && isAtMost(depth, deepestOfFew));
  }

  mlir::Attribute direct() const {
    int64_t lanes = subject.lanesAlong(product.n);
    if (lanes < usualLanes)
      lanes = std::min(usualLanes, powerOfTwoAbove(subject.guess(columns)));
    auto withTile = [&](int64_t tile) {
      return GpuDirectScheduleAttr::get(subject.context(), lanes, tile,
                                        subject.threads(usualThreads / 2));
    };
    constexpr int64_t sumsInThread = 32;
    int64_t height =
        subject.volumeOr(product.rows, std::max<int64_t>(leastVolume(structure, product.rows), 4));
    auto tile = std::min<int64_t>({sumsInThread / lanes, 8, height});
    return chooseBySize(structure, product.part->indices, enoughThreads * lanes * tile / 2,
                        {withTile(1), withTile(std::max<int64_t>(tile, 1))});
  }

  /// Null if the device has too little room for any.
  mlir::Attribute withBlocks(Blocks wanted) const {
    std::optional<Blocks> blocks = fit(wanted, subject.gpu, dtypeOf(product.lhs), false);
    if (!blocks)
      return nullptr;
    return GpuProductScheduleAttr::get(subject.context(), blocks->block, blocks->depth,
                                       blocks->tile);
  }

  mlir::Attribute inBlocks() const {
    int64_t height = subject.guess(product.rows);
    int64_t width = subject.guess(columns);
    int64_t groups = subject.guess(product.batch) * (width / large.block) * (height / large.block);
    bool isLarge = groups >= enoughGroups / 2 && dtypeOf(product.lhs) != DType::F64;
    Blocks wanted = isLarge ? large : small;
    // Blocks that just fit the results fill the GPU as a batch, or as the pieces of a deep product.
    if (product.isDeep(structure) == 1 || !product.batch.empty())
      while (wanted.block > (product.batch.empty() ? 1 : 2) * wanted.depth &&
             wanted.block / 2 >= std::max(height, width))
        wanted.block /= 2;
    mlir::Attribute plain = withBlocks(wanted);
    // The matrices of a batch are often small.
    if (plain && wanted.block == large.block && !product.batch.empty())
      plain = chooseBySize(structure, product.rows | columns, large.block * large.block - 1,
                           {withBlocks(small), plain});
    mlir::Attribute fast =
        subject.usesTensorCores() ? scheduleMmaProducts(subject, subject.gpu, plain) : nullptr;
    return fast ? fast : plain;
  }

  const GpuSubject &subject;
  const KernelStructure &structure;
  const Product &product;
  IndexSet columns, depth;
};

} // namespace

mlir::Attribute scheduleGpuProducts(const GpuSubject &subject) {
  if (mlir::Attribute quantized =
          subject.usesTensorCores() ? scheduleQuantizedProducts(subject, subject.gpu) : nullptr)
    return quantized;
  std::optional<SmallVector<Product, 1>> products = Product::match(subject.structure);
  return products ? ProductTiler(subject, products->front()).choose() : nullptr;
}

mlir::Attribute scheduleGpuAttention(const GpuSubject &subject) {
  if (mlir::Attribute flash =
          subject.usesTensorCores() ? scheduleFlashAttention(subject, subject.gpu) : nullptr)
    return flash;
  std::optional<Attention> attention = Attention::match(subject.structure);
  std::optional<Blocks> blocks =
      attention ? fit(small, subject.gpu, dtypeOf(attention->q), true) : std::nullopt;
  if (!blocks)
    return nullptr;
  return GpuAttentionScheduleAttr::get(subject.context(), blocks->block, blocks->depth,
                                       blocks->tile);
}

} // namespace tw::tiling
