// Which kernels each schedule suits.

#include "ir/analysis/DecodedProduct.h"
#include "ir/analysis/DotProduct.h"
#include "ir/analysis/FlashAttention.h"
#include "ir/analysis/KernelStructure.h"
#include "ir/analysis/LowBitProduct.h"
#include "ir/analysis/MmaProduct.h"
#include "ir/analysis/Stencil.h"
#include "ir/analysis/Walk.h"
#include "ir/dialect/Schedules.h"

using mlir::success;

namespace tw {
namespace {

/// A row in registers is unrolled, so an edited schedule must not make it too long.
constexpr int64_t maxVectorsInRow = 64;

LogicalResult verifyRows(KernelOp kernel, const std::optional<RowProgram> &program,
                         bool inRegisters, int64_t longest) {
  if (!program || (!program->runs.empty() && inRegisters))
    return kernel.emitOpError() << "is not a row program";
  if (inRegisters &&
      kernel.getExtents()[program->column].asConstant().value_or(INT64_MAX) > longest)
    return kernel.emitOpError() << "can keep a row in registers only if its length is a constant "
                                << "of at most " << longest;
  return success();
}

LogicalResult verifyGpuRows(const KernelStructure &structure, GpuRowsScheduleAttr schedule) {
  KernelOp kernel = structure.kernel;
  std::optional<RowProgram> program = RowProgram::match(structure, /*takesDots=*/true);
  if (program && schedule.getAcross()) {
    if (program->rows.empty() || schedule.getInRegisters() ||
        !exactDiv(kernel.getExtents()[program->rows.list().back()], schedule.getLanes()))
      return kernel.emitOpError() << "can go across only a multiple of the lanes of rows, which "
                                     "are not in registers";
  } else if (program && !exactDiv(kernel.getExtents()[program->column], schedule.getLanes())) {
    return kernel.emitOpError() << "needs a row whose length is a multiple of the lanes";
  }
  if (program && schedule.getSplits() > 1 &&
      ((!program->isPlainReduction() && schedule.getAcross()) || schedule.getInRegisters()))
    return kernel.emitOpError() << "cannot split rows that are in registers, or go across split "
                                   "rows more than once";
  return verifyRows(kernel, program, schedule.getInRegisters(),
                    maxVectorsInRow * schedule.getLanes() * schedule.getRowThreads());
}

LogicalResult verifyProduct(const KernelStructure &structure, const Product &product,
                            ProductScheduleAttr schedule) {
  constexpr int64_t bytesInStep = 4;
  KernelOp kernel = structure.kernel;
  if (schedule.getPrepacked() && !product.packableRhs(structure))
    return kernel.emitOpError() << "can prepack only a load with constant strides and sizes";
  if (schedule.getDotProduct() && !suitsDotProduct(structure, product, schedule.getPrepacked()))
    return kernel.emitOpError() << "has dot products only for bytes, or for prepacked bf16 of an "
                                   "even depth";
  if (schedule.getSmallWeights() && !suitsSmallWeights(product, schedule.getPrepacked()))
    return kernel.emitOpError() << "can have small weights only as prepacked i8, beside u8";
  if ((product.isInteger() || schedule.getDotProduct()) && schedule.getLanes() < bytesInStep)
    return kernel.emitOpError() << "needs at least 4 lanes for bytes or dot products";
  if (schedule.getMatrixTiles() && (!schedule.getDotProduct() || schedule.getLanes() != 16))
    return kernel.emitOpError() << "needs dot products and 16 lanes for matrix tiles";
  return success();
}

/// `wgmma` is null for `mma.sync`.
LogicalResult verifyMma(const KernelStructure &structure, bool tf32, GpuWgmmaScheduleAttr wgmma) {
  KernelOp kernel = structure.kernel;
  auto products =
      wgmma ? MmaProduct::matchForWgmma(structure, tf32) : MmaProduct::matchForMma(structure, tf32);
  if (!products)
    return kernel.emitOpError() << "is not a matrix product of "
                                << (tf32 ? "f32" : "f16 or bf16, or of bytes or f64");
  if (wgmma && !llvm::all_of(*products, std::mem_fn(&MmaProduct::suitsTma)))
    return kernel.emitOpError() << "has an operand that TMA cannot address";
  constexpr int64_t side = 64;
  if (wgmma && !products->front().isSplit && wgmma.getBlockN() % side != 0)
    return kernel.emitOpError() << "needs a block_n that is a multiple of 64, unless it splits f32";
  if (wgmma && wgmma.getPrepacked() &&
      !llvm::all_of(*products, [&](const MmaProduct &each) { return each.canPrepack(structure); }))
    return kernel.emitOpError() << "is prepacked, but does not split a matrix of constant size";
  // A thread holds two sets of sums, and the parts of its rows.
  if (products->front().isSplit &&
      (wgmma.getBlockM() != side * wgmma.getWarpgroups() || wgmma.getBlockN() > wgmma.getBlockM()))
    return kernel.emitOpError() << "splits f32, so a block needs 64 rows for each warpgroup, and "
                                   "no more columns than rows";
  return success();
}

LogicalResult verifyQuantized(const KernelStructure &structure, GpuQuantizedScheduleAttr schedule) {
  KernelOp kernel = structure.kernel;
  auto products = DecodedProduct::match(structure);
  if (!products)
    return kernel.emitOpError() << "is not a matrix product with a weight of 2, 4 or 8 bits in "
                                   "blocks of 16, 32 or a multiple of 64";
  if (schedule.getWgmma() && llvm::any_of(*products, std::mem_fn(&MmaProduct::isSplit)))
    return kernel.emitOpError() << "has rows of f32, which wgmma cannot multiply with its weight";
  return success();
}

LogicalResult verifyFlash(const KernelStructure &structure, GpuFlashScheduleAttr schedule) {
  KernelOp kernel = structure.kernel;
  std::optional<FlashAttention> attention = FlashAttention::matchAny(structure, schedule.getTf32());
  if (!attention)
    return kernel.emitOpError() << "is not attention of "
                                << (schedule.getTf32() ? "f32" : "f16, bf16 or f32")
                                << " with heads of a constant size up to "
                                << FlashAttention::maxHeadSize;
  if (schedule.getWgmma() && attention->viewsForTma().empty())
    return kernel.emitOpError() << "has an operand that TMA cannot address";
  if (schedule.getMapsMask() && !attention->storedMask)
    return kernel.emitOpError() << "has no stored mask that its heads share";
  // `wgmma` cannot spill the sums, scores and packed weights that it works on.
  int64_t registers = attention->width / 2 + schedule.getBlockKeys() * 3 / 4;
  int64_t limit = schedule.getBlockQueries() > 2 * FlashAttention::warpgroupRows ? 128 : 200;
  if (schedule.getWgmma() && registers > limit)
    return kernel.emitOpError() << "has too few registers for so many queries and keys in a block";
  return success();
}

LogicalResult verifyVariant(const KernelStructure &structure, mlir::Attribute schedule) {
  KernelOp kernel = structure.kernel;
  if (!isa<TwDialect>(schedule.getDialect()) || isa<ExprAttr, ExprsAttr, BlobAttr>(schedule))
    return kernel.emitOpError() << "has " << schedule << " in place of a schedule";
  std::optional<Walk> walk = Walk::match(structure);
  if (walk.has_value() != isa<WalkScheduleAttr, GpuWalkScheduleAttr>(schedule))
    return kernel.emitOpError() << (walk ? "needs a schedule that walks" : "has nothing to walk");
  if (auto rows = dyn_cast<RowsScheduleAttr>(schedule))
    return verifyRows(kernel, RowProgram::match(structure), rows.getInRegisters(),
                      maxVectorsInRow * rows.getLanes());
  if (auto rows = dyn_cast<GpuRowsScheduleAttr>(schedule))
    return verifyGpuRows(structure, rows);
  if (isa<ProductScheduleAttr, GpuProductScheduleAttr, GpuDirectScheduleAttr>(schedule)) {
    std::optional<SmallVector<Product, 1>> products =
        Product::match(structure, /*takesSiblings=*/isa<ProductScheduleAttr>(schedule));
    if (!products)
      return kernel.emitOpError() << "is not a matrix product";
    if (auto blocked = dyn_cast<ProductScheduleAttr>(schedule))
      return success(llvm::all_of(*products, [&](const Product &product) {
        if (!product.siblings.empty() && (!blocked.getPrepacked() || blocked.getDotProduct() ||
                                          product.isInteger() || product.isDeep(structure) != 0))
          return !failed(kernel.emitOpError()
                         << "can have several dots only with prepacked floats");
        return llvm::all_of(product.withSiblings(), [&](const Product &each) {
          return succeeded(verifyProduct(structure, each, blocked));
        });
      }));
  }
  if (auto flash = dyn_cast<GpuFlashScheduleAttr>(schedule))
    return verifyFlash(structure, flash);
  if (auto mma = dyn_cast<GpuMmaScheduleAttr>(schedule))
    return verifyMma(structure, mma.getTf32(), nullptr);
  if (auto wgmma = dyn_cast<GpuWgmmaScheduleAttr>(schedule))
    return verifyMma(structure, wgmma.getTf32(), wgmma);
  if (isa<LowBitScheduleAttr>(schedule) && LowBitProduct::match(structure).empty())
    return kernel.emitOpError() << "is not a product with weights that are quantised in blocks of "
                                   "a multiple of 16";
  if (auto quantized = dyn_cast<GpuQuantizedScheduleAttr>(schedule))
    return verifyQuantized(structure, quantized);
  if (isa<WinogradScheduleAttr>(schedule) && !Stencil::match(structure))
    return kernel.emitOpError() << "is not a dense 3 by 3 convolution with a stride of 1";
  if (isa<WindowScheduleAttr, GpuWindowScheduleAttr>(schedule) && !Window::match(structure))
    return kernel.emitOpError() << "is not a reduction over a short window";
  if (isa<AttentionScheduleAttr, GpuAttentionScheduleAttr>(schedule) &&
      !Attention::match(structure))
    return kernel.emitOpError() << "is not attention";
  return success();
}

} // namespace

LogicalResult verifySchedule(const KernelStructure &structure) {
  KernelOp kernel = structure.kernel;
  mlir::Attribute schedule = kernel.getScheduleAttr();
  if (!schedule)
    return success();
  std::optional<int64_t> unknown;
  schedule.walk([&](GpuChoiceScheduleAttr choice) {
    for (int64_t index : choice.getOver().asArrayRef())
      if (index < 0 || index >= std::ssize(kernel.getExtents()))
        unknown = index;
  });
  if (unknown)
    return kernel.emitOpError() << "has no index " << *unknown << " to choose a schedule by";
  return success(llvm::all_of(variantsOf(schedule), [&](mlir::Attribute variant) {
    return succeeded(verifyVariant(structure, variant));
  }));
}

} // namespace tw
