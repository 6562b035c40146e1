// What a schedule's numbers must satisfy, and which kernels each schedule suits.

#include "ir/Schedules.h"

#include "ir/FlashAttention.h"
#include "ir/KernelStructure.h"
#include "ir/MmaProduct.h"
#include "ir/Stencil.h"
#include "ir/Walk.h"

using mlir::success;

namespace tw {

namespace {

using EmitError = llvm::function_ref<mlir::InFlightDiagnostic()>;

/// One number of a schedule. The limits keep an edited schedule from unrolling without end.
struct Field {
  StringRef name;
  int64_t value;
  int64_t limit;
  int64_t multipleOf = 1;
};

constexpr int64_t maxLanes = 64;
constexpr int64_t maxUnroll = 32;
constexpr int64_t maxWindows = 8;
constexpr int64_t maxVectorsInRow = 64;
constexpr int64_t maxBlock = 1 << 14;
constexpr int64_t maxTaskSize = 1 << 30;

LogicalResult verifyFields(EmitError emitError, int64_t lanes, ArrayRef<Field> fields) {
  if (lanes < 1 || lanes > maxLanes || !llvm::isPowerOf2_64(lanes))
    return emitError() << "lanes must be a power of two up to " << maxLanes;
  for (const Field &field : fields) {
    if (field.value < 1 || field.value > field.limit)
      return emitError() << field.name << " must be between 1 and " << field.limit;
    if (field.value % field.multipleOf != 0)
      return emitError() << field.name << " must be a multiple of " << field.multipleOf;
  }
  return success();
}

/// Sixteen bytes of 16-bit floats.
constexpr int64_t maxGpuLanes = 8;
constexpr int64_t gpuProductLanes = 4;
constexpr int64_t maxGpuThreads = 1024;

/// A GPU's schedules divide their numbers by one another.
LogicalResult verifyPowersOfTwo(EmitError emitError, ArrayRef<Field> fields) {
  for (const Field &field : fields)
    if (!llvm::isPowerOf2_64(field.value))
      return emitError() << field.name << " must be a power of two";
  return verifyFields(emitError, 1, fields);
}

LogicalResult verifyGpuBlocks(EmitError emitError, int64_t block, int64_t blockK, int64_t tile) {
  constexpr int64_t maxTile = 8;
  constexpr int64_t maxThreadsAcross = 32;
  if (failed(verifyPowersOfTwo(emitError, {{"tile", tile, maxTile, gpuProductLanes}})))
    return mlir::failure();
  return verifyPowersOfTwo(emitError,
                           {{"block", block, tile * maxThreadsAcross, 2 * tile},
                            {"block_k", blockK, std::min(block, maxUnroll), gpuProductLanes}});
}

LogicalResult verifyRows(const KernelStructure &structure, bool inRegisters, int64_t longest,
                         bool takesRuns) {
  KernelOp kernel = structure.kernel;
  std::optional<RowProgram> program = RowProgram::matchWithRuns(structure);
  if (!program || (!program->runs.empty() && !takesRuns))
    return kernel.emitOpError() << "is not a row program";
  if (inRegisters &&
      kernel.getExtents()[program->column].asConstant().value_or(INT64_MAX) > longest)
    return kernel.emitOpError() << "can keep a row in registers only if its length is a constant "
                                << "of at most " << longest;
  return success();
}

LogicalResult verifyGpuRows(const KernelStructure &structure, GpuRowsScheduleAttr schedule) {
  KernelOp kernel = structure.kernel;
  std::optional<RowProgram> program = RowProgram::match(structure);
  if (program && !exactDiv(kernel.getExtents()[program->column], schedule.getLanes()))
    return kernel.emitOpError() << "needs a row whose length is a multiple of the lanes";
  if (program && schedule.getSplits() > 1 &&
      (!program->isPlainReduction() || schedule.getInRegisters()))
    return kernel.emitOpError() << "can split only a plain reduction that is not in registers";
  return verifyRows(structure, schedule.getInRegisters(),
                    maxVectorsInRow * schedule.getLanes() * schedule.getRowThreads(),
                    /*takesRuns=*/false);
}

LogicalResult verifyMma(const KernelStructure &structure, bool tf32, bool usesTma) {
  KernelOp kernel = structure.kernel;
  std::optional<SmallVector<MmaProduct, 1>> products = MmaProduct::match(structure, tf32);
  if (!products)
    return kernel.emitOpError() << "is not a matrix product of " << (tf32 ? "f32" : "f16 or bf16");
  if (usesTma && !llvm::all_of(*products, std::mem_fn(&MmaProduct::suitsTma)))
    return kernel.emitOpError() << "has an operand that TMA cannot address";
  return success();
}

LogicalResult verifyFlash(const KernelStructure &structure, GpuFlashScheduleAttr schedule) {
  KernelOp kernel = structure.kernel;
  std::optional<FlashAttention> attention = FlashAttention::match(structure, schedule.getTf32());
  if (!attention)
    return kernel.emitOpError() << "is not attention of "
                                << (schedule.getTf32() ? "f32" : "f16 or bf16")
                                << " with heads of a constant size up to "
                                << FlashAttention::maxHeadSize;
  if (schedule.getWgmma() && attention->viewsForTma().empty())
    return kernel.emitOpError() << "has an operand that TMA cannot address";
  // `wgmma` cannot spill the sums, scores and packed weights that it works on.
  int64_t registers = attention->width / 2 + schedule.getBlockKeys() * 3 / 4;
  int64_t limit = schedule.getBlockQueries() > 2 * FlashAttention::warpgroupRows ? 128 : 200;
  if (schedule.getWgmma() && registers > limit)
    return kernel.emitOpError() << "has too few registers for so many queries and keys in a block";
  return success();
}

/// Of a product on tensor cores.
constexpr int64_t mmaPanel = 64;
constexpr int64_t maxMmaBlock = 256;
constexpr int64_t maxStages = 12;
/// More sums than this leave a thread too few registers for the rest.
constexpr int64_t maxSumsInThread = 128;
/// The largest cluster that every GPU with clusters takes.
constexpr int64_t maxCluster = 8;

LogicalResult verifyRing(EmitError emitError, int64_t stages) {
  if (stages < 2 || stages > maxStages)
    return emitError() << "stages must be between 2 and " << maxStages;
  return success();
}

} // namespace

LogicalResult LoopsScheduleAttr::verify(EmitError emitError, int64_t lanes, int64_t taskSize) {
  return verifyFields(emitError, lanes, {{"task_size", taskSize, maxTaskSize}});
}

LogicalResult RowsScheduleAttr::verify(EmitError emitError, int64_t lanes, bool,
                                       int64_t accumulators, int64_t taskSize) {
  return verifyFields(
      emitError, lanes,
      {{"accumulators", accumulators, maxUnroll}, {"task_size", taskSize, maxTaskSize}});
}

LogicalResult WindowScheduleAttr::verify(EmitError emitError, int64_t lanes, int64_t tile,
                                         int64_t taskSize) {
  return verifyFields(emitError, lanes,
                      {{"tile", tile, maxWindows}, {"task_size", taskSize, maxTaskSize}});
}

LogicalResult ProductScheduleAttr::verify(EmitError emitError, int64_t lanes, int64_t tileM,
                                          int64_t tileN, int64_t blockM, int64_t blockN,
                                          int64_t blockK, bool) {
  return verifyFields(emitError, lanes,
                      {{"tile_m", tileM, maxUnroll},
                       {"tile_n", tileN, 8 * std::min(lanes, maxLanes), lanes},
                       {"block_m", blockM, maxBlock},
                       {"block_n", blockN, maxBlock},
                       {"block_k", blockK, maxBlock}});
}

LogicalResult WinogradScheduleAttr::verify(EmitError emitError, int64_t lanes, int64_t tileM,
                                           int64_t tileN, int64_t blockM, int64_t blockK) {
  constexpr int64_t maxSide = 256;
  return verifyFields(emitError, lanes,
                      {{"tile_m", tileM, maxUnroll},
                       {"tile_n", tileN, 8 * std::min(lanes, maxLanes), lanes},
                       {"block_m", blockM, maxSide},
                       {"block_k", blockK, maxSide, lanes}});
}

LogicalResult AttentionScheduleAttr::verify(EmitError emitError, int64_t lanes, int64_t tileRows,
                                            int64_t tileQueries, int64_t blockQueries,
                                            int64_t blockKeys) {
  return verifyFields(emitError, lanes,
                      {{"tile_rows", tileRows, maxUnroll},
                       {"tile_queries", tileQueries, 8 * std::min(lanes, maxLanes), lanes},
                       {"block_queries", blockQueries, maxBlock},
                       {"block_keys", blockKeys, maxBlock}});
}

LogicalResult WalkScheduleAttr::verify(EmitError emitError, int64_t lanes, int64_t taskSize) {
  return verifyFields(emitError, lanes, {{"task_size", taskSize, maxTaskSize}});
}

LogicalResult GpuLoopsScheduleAttr::verify(EmitError emitError, int64_t lanes, int64_t threads) {
  return verifyPowersOfTwo(emitError,
                           {{"lanes", lanes, maxGpuLanes}, {"threads", threads, maxGpuThreads}});
}

LogicalResult GpuRowsScheduleAttr::verify(EmitError emitError, int64_t lanes, int64_t threads,
                                          int64_t rowThreads, bool, int64_t splits) {
  return verifyPowersOfTwo(emitError, {{"lanes", lanes, maxGpuLanes},
                                       {"threads", threads, maxGpuThreads},
                                       {"row_threads", rowThreads, threads},
                                       {"splits", splits, maxBlock}});
}

LogicalResult GpuWindowScheduleAttr::verify(EmitError emitError, int64_t lanes, int64_t tile,
                                            int64_t threads) {
  return verifyPowersOfTwo(emitError, {{"lanes", lanes, maxGpuLanes},
                                       {"tile", tile, maxWindows},
                                       {"threads", threads, maxGpuThreads}});
}

LogicalResult GpuProductScheduleAttr::verify(EmitError emitError, int64_t block, int64_t blockK,
                                             int64_t tile) {
  return verifyGpuBlocks(emitError, block, blockK, tile);
}

LogicalResult GpuAttentionScheduleAttr::verify(EmitError emitError, int64_t block, int64_t blockK,
                                               int64_t tile) {
  return verifyGpuBlocks(emitError, block, blockK, tile);
}

LogicalResult GpuMmaScheduleAttr::verify(EmitError emitError, int64_t blockM, int64_t blockN,
                                         int64_t warps, int64_t stages, int64_t splits, bool) {
  constexpr int64_t warpThreads = 32;
  constexpr int64_t warpRows = 16;
  constexpr int64_t mostWarps = 8;
  if (failed(verifyPowersOfTwo(emitError, {{"block_m", blockM, maxMmaBlock, mmaPanel},
                                           {"block_n", blockN, maxMmaBlock, mmaPanel}})) ||
      failed(verifyRing(emitError, stages)))
    return mlir::failure();
  int64_t fewest = std::max(blockM * blockN / (maxSumsInThread * warpThreads), blockN / mmaPanel);
  int64_t most = std::min(blockM * blockN / (warpRows * mmaPanel), mostWarps);
  if (failed(verifyPowersOfTwo(emitError, {{"warps", warps, most, fewest}})))
    return mlir::failure();
  return verifyFields(emitError, 1, {{"splits", splits, maxUnroll}});
}

LogicalResult GpuWgmmaScheduleAttr::verify(EmitError emitError, int64_t blockM, int64_t blockN,
                                           int64_t warpgroups, int64_t stages, int64_t splits, bool,
                                           bool) {
  constexpr int64_t warpgroupThreads = 128;
  if (failed(verifyFields(emitError, 1, {{"warpgroups", warpgroups, 2}})) ||
      failed(verifyFields(emitError, 1,
                          {{"block_m", blockM, maxMmaBlock, warpgroups * mmaPanel},
                           {"block_n", blockN, maxMmaBlock, mmaPanel},
                           {"splits", splits, maxCluster}})))
    return mlir::failure();
  if (blockM * blockN > maxSumsInThread * warpgroupThreads * warpgroups)
    return emitError() << "a block must have at most " << maxSumsInThread * warpgroupThreads
                       << " results for each warpgroup";
  return verifyRing(emitError, stages);
}

LogicalResult GpuFlashScheduleAttr::verify(EmitError emitError, bool wgmma, int64_t warps,
                                           int64_t blockQueries, int64_t blockKeys, int64_t stages,
                                           int64_t splits, bool) {
  constexpr int64_t warpRows = FlashAttention::warpRows;
  if (failed(wgmma ? verifyFields(emitError, 1, {{"warps", warps, 12, 4}})
                   : verifyPowersOfTwo(emitError, {{"warps", warps, 8},
                                                   {"block_keys", blockKeys, maxMmaBlock / 2}})) ||
      failed(verifyRing(emitError, stages)))
    return mlir::failure();
  return verifyFields(
      emitError, 1,
      {{"block_queries", blockQueries, (wgmma ? 1 : 2) * warps * warpRows, warps * warpRows},
       {"block_keys", blockKeys, maxMmaBlock, warpRows},
       {"splits", splits, wgmma ? 1 : maxBlock}});
}

LogicalResult GpuChoiceScheduleAttr::verify(EmitError emitError, mlir::DenseI64ArrayAttr,
                                            mlir::DenseI64ArrayAttr upTo,
                                            mlir::ArrayAttr schedules) {
  if (upTo.size() >= static_cast<int64_t>(schedules.size()))
    return emitError() << "a choice needs more schedules than limits";
  for (mlir::Attribute schedule : schedules)
    if (!isForGpu(schedule) || isa<GpuChoiceScheduleAttr>(schedule))
      return emitError() << "a choice is among a GPU's plain schedules, unlike " << schedule;
  return success();
}

LogicalResult GpuWalkScheduleAttr::verify(EmitError emitError, int64_t threads, int64_t pieces) {
  return verifyPowersOfTwo(emitError,
                           {{"threads", threads, maxGpuThreads}, {"pieces", pieces, maxBlock}});
}

bool isForGpu(mlir::Attribute schedule) {
  return schedule.getAbstractAttribute().getName().starts_with("tw.gpu_");
}

SmallVector<mlir::Attribute> variantsOf(mlir::Attribute schedule) {
  if (auto choice = dyn_cast<GpuChoiceScheduleAttr>(schedule))
    return SmallVector<mlir::Attribute>(choice.getSchedules().getValue());
  return {schedule};
}

static LogicalResult verifyVariant(const KernelStructure &structure, mlir::Attribute schedule) {
  KernelOp kernel = structure.kernel;
  if (!isa<TwDialect>(schedule.getDialect()) || isa<ExprAttr, ExprsAttr, BlobAttr>(schedule))
    return kernel.emitOpError() << "has " << schedule << " in place of a schedule";
  std::optional<Walk> walk = Walk::match(structure);
  if (walk.has_value() != isa<WalkScheduleAttr, GpuWalkScheduleAttr>(schedule))
    return kernel.emitOpError() << (walk ? "needs a schedule that walks" : "has nothing to walk");
  if (auto cut = dyn_cast<GpuWalkScheduleAttr>(schedule);
      walk && cut && cut.getPieces() > 1 && isa<UpdateOp>(walk->op))
    return kernel.emitOpError() << "cannot cut the walk of an update into pieces";
  if (auto rows = dyn_cast<RowsScheduleAttr>(schedule))
    return verifyRows(structure, rows.getInRegisters(), maxVectorsInRow * rows.getLanes(),
                      !rows.getInRegisters());
  if (auto rows = dyn_cast<GpuRowsScheduleAttr>(schedule))
    return verifyGpuRows(structure, rows);
  if (isa<ProductScheduleAttr, GpuProductScheduleAttr>(schedule)) {
    std::optional<SmallVector<Product, 1>> products = Product::match(structure);
    if (!products)
      return kernel.emitOpError() << "is not a matrix product";
    auto blocked = dyn_cast<ProductScheduleAttr>(schedule);
    for (const Product &product : *products)
      if (blocked && blocked.getPrepacked() && !product.packableRhs(structure))
        return kernel.emitOpError() << "can prepack only a load with constant strides and sizes";
  }
  if (auto flash = dyn_cast<GpuFlashScheduleAttr>(schedule))
    return verifyFlash(structure, flash);
  if (auto mma = dyn_cast<GpuMmaScheduleAttr>(schedule))
    return verifyMma(structure, mma.getTf32(), /*usesTma=*/false);
  if (auto wgmma = dyn_cast<GpuWgmmaScheduleAttr>(schedule))
    return verifyMma(structure, wgmma.getTf32(), /*usesTma=*/true);
  if (isa<WinogradScheduleAttr>(schedule) && !Stencil::match(structure))
    return kernel.emitOpError() << "is not a dense 3 by 3 convolution with a stride of 1";
  if (isa<WindowScheduleAttr, GpuWindowScheduleAttr>(schedule) && !Window::match(structure))
    return kernel.emitOpError() << "is not a reduction over a short window";
  if (isa<AttentionScheduleAttr, GpuAttentionScheduleAttr>(schedule) &&
      !Attention::match(structure))
    return kernel.emitOpError() << "is not attention";
  return success();
}

LogicalResult verifySchedule(const KernelStructure &structure) {
  KernelOp kernel = structure.kernel;
  mlir::Attribute schedule = kernel.getScheduleAttr();
  if (!schedule)
    return success();
  if (auto choice = dyn_cast<GpuChoiceScheduleAttr>(schedule))
    for (int64_t index : choice.getOver().asArrayRef())
      if (index < 0 || index >= std::ssize(kernel.getExtents()))
        return kernel.emitOpError() << "has no index " << index << " to choose a schedule by";
  return success(llvm::all_of(variantsOf(schedule), [&](mlir::Attribute variant) {
    return succeeded(verifyVariant(structure, variant));
  }));
}

} // namespace tw
