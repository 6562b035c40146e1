// Schedules for attention on tensor cores.

#include "ir/analysis/FlashAttention.h"
#include "passes/tiling/ChooseSchedule.h"

namespace tw::tiling {
namespace {

constexpr int64_t warpRows = FlashAttention::warpRows;
/// Up to this many queries that share their keys, reading the keys takes longer than the products.
constexpr int64_t fewRows = 32;
/// The keys in a block of `mma.sync`.
constexpr int64_t mmaKeys = 64;

class FlashTiler {
public:
  FlashTiler(const FlashAttention &attention, const GpuTarget &target)
      : structure(*attention.structure), attention(attention), target(target),
        rows(attention.withGroupedHeads().queryCount()),
        heads(attention.withGroupedHeads().headCount()), keys(attention.keyCount()) {}

  mlir::Attribute choose() const {
    FlashAttention unmapped = attention.withoutStoredMask();
    FlashTiler plain(unmapped, target);
    mlir::Attribute forMany = plain.forManyRows();
    if (attention.storedMask) {
      // Padding alone is cheap to check in place, so its map pays only by the blocks that it hides.
      int64_t fewKeys = attention.relatesPositions ? 128 : 256;
      forMany = chooseBySize(structure, attention.keys.rows, fewKeys, {forMany, forManyRows()});
    }
    // Where tokens attend to one another, few queries have few keys, and any schedule will do.
    if (!rows.asConstant() && exactDiv(rows, keys))
      return forMany;
    return chooseBySize(structure, attention.groupedRows(), fewRows, {plain.forFewRows(), forMany});
  }

private:
  struct Blocks {
    int64_t warps, queries, keys, stages;
  };

  mlir::Attribute make(bool wgmma, Blocks blocks, int64_t splits = 1) const {
    return GpuFlashScheduleAttr::get(KernelOp(structure.kernel).getContext(), wgmma, blocks.warps,
                                     blocks.queries, blocks.keys, blocks.stages, splits,
                                     attention.dtype == DType::F32 && !attention.isSplit,
                                     attention.storedMask.has_value());
  }

  mlir::Attribute forManyRows() const {
    // The blocks of `wgmma` have twice the keys, and their rows cannot come from a group of heads.
    bool suitsWgmma = target.hasWgmma && !attention.viewsForTma().empty() &&
                      !provablyAtMost(keys, mmaKeys) &&
                      !provablyAtMost(attention.queryCount(), fewRows);
    return suitsWgmma ? withWgmma() : withMma();
  }

  mlir::Attribute withWgmma() const {
    constexpr int64_t blockKeys = 128;
    auto blocks = [&](int64_t warpgroups, int64_t keysInBlock, int64_t stages) {
      int64_t queries = warpgroups * FlashAttention::warpgroupRows;
      return make(true, {queries / warpRows, queries, keysInBlock, stages});
    };
    // Small heads are bound by their exponentials, and want a third warpgroup to fill the gaps. But
    // short sequences spend their time starting and ending tasks, which two independent groups on a
    // multiprocessor overlap best.
    if (attention.needsFewRegisters()) {
      constexpr int64_t longSequence = 2048;
      bool isLong =
          std::min(rows.asConstant().value_or(0), keys.asConstant().value_or(0)) >= longSequence;
      // Three have too few registers to skip keys.
      int64_t most = attention.skipsKeys() ? 2 : 3;
      return blocks(/*warpgroups=*/isLong ? most : 1, blockKeys, /*stages=*/2);
    }
    // Smaller blocks go to twice as many multiprocessors, if those would be idle.
    std::optional<int64_t> tasks =
        (heads * ceilDiv(rows, FlashAttention::warpgroupRows)).asConstant();
    int64_t warpgroups = tasks && *tasks <= target.multiprocessors ? 1 : 2;
    // The more sums a thread has, the fewer scores it has registers for.
    if (std::max(attention.headSize, attention.width) <= 128)
      return blocks(warpgroups, blockKeys, /*stages=*/2);
    if (attention.width <= 192)
      return blocks(warpgroups, /*keysInBlock=*/64, /*stages=*/2);
    return blocks(warpgroups, /*keysInBlock=*/48, /*stages=*/3);
  }

  /// With 32 rows a warp uses each key twice, which halves its loads from shared memory.
  mlir::Attribute withMma() const {
    constexpr int64_t warps = 4;
    bool hasRegisters = attention.width <= FlashAttention::smallHeadSize;
    int64_t tiles = hasRegisters && !provablyAtMost(rows, warps * warpRows) ? 2 : 1;
    // The parts of split operands take most of the scores' registers.
    int64_t blockKeys = attention.isSplit ? mmaKeys / 2 / tiles : mmaKeys;
    return make(
        false,
        fit({.warps = warps, .queries = warps * tiles * warpRows, .keys = blockKeys, .stages = 2}));
  }

  /// Groups of one warp, with copies enough in flight to keep the memory busy.
  mlir::Attribute forFewRows() const {
    constexpr int64_t groupsOnMultiprocessor = 8;
    int64_t splits = groupsOnMultiprocessor * target.multiprocessors;
    bool isWhole = FlashAttention::piecesFor(heads * ceilDiv(rows, warpRows), keys, splits) == 1;
    return make(false, fit({.warps = 1, .queries = warpRows, .keys = 32, .stages = 3}),
                isWhole ? 1 : splits);
  }

  /// Shrinks `blocks` to the shared memory that a group can have.
  Blocks fit(Blocks blocks) const {
    int64_t keyBytes = FlashAttention::sharedRowBytes(attention.headSize, attention.dtype);
    int64_t valueBytes = FlashAttention::sharedRowBytes(attention.width, attention.dtype);
    while (blocks.queries * keyBytes + blocks.stages * blocks.keys * (keyBytes + valueBytes) >
           target.dynamicSharedBytes) {
      if (blocks.keys > warpRows)
        blocks.keys /= 2;
      else if (blocks.warps > 1)
        blocks = {blocks.warps / 2, blocks.queries / 2, blocks.keys, blocks.stages};
      else
        return {blocks.warps, blocks.queries, blocks.keys, 2};
    }
    return blocks;
  }

  const KernelStructure &structure;
  const FlashAttention &attention;
  const GpuTarget &target;
  /// Each of the `heads` has keys of its own, which all its `rows` share.
  Expr rows, heads, keys;
};

} // namespace

mlir::Attribute scheduleFlashAttention(const Subject &subject, const GpuTarget &gpu) {
  const KernelStructure &structure = subject.structure;
  std::optional<FlashAttention> attention = FlashAttention::match(structure, /*tf32=*/false);
  if (!attention && subject.target.precision == Precision::Tf32)
    attention = FlashAttention::match(structure, /*tf32=*/true);
  // As for products: other GPUs have too little to gain from three multiplications in place of one.
  if (!attention && gpu.hasWgmma)
    attention = FlashAttention::matchAny(structure, /*tf32=*/false);
  return attention ? FlashTiler(*attention, gpu).choose() : mlir::Attribute();
}

} // namespace tw::tiling
