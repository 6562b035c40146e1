// What a schedule's numbers must satisfy.

#include "ir/dialect/Schedules.h"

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
constexpr int64_t maxBlock = 1 << 14;
constexpr int64_t maxPieces = 1 << 16;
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

LogicalResult verifyThreadTile(EmitError emitError, int64_t lanes, int64_t tile, int64_t threads) {
  if (failed(verifyFields(emitError, 1, {{"tile", tile, maxWindows}})))
    return mlir::failure();
  return verifyPowersOfTwo(emitError,
                           {{"lanes", lanes, maxGpuLanes}, {"threads", threads, maxGpuThreads}});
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
                                          int64_t blockK, bool, bool, bool, bool) {
  return verifyFields(emitError, lanes,
                      {{"tile_m", tileM, maxUnroll},
                       {"tile_n", tileN, 8 * std::min(lanes, maxLanes), lanes},
                       {"block_m", blockM, maxBlock},
                       {"block_n", blockN, maxBlock},
                       {"block_k", blockK, maxBlock}});
}

LogicalResult LowBitScheduleAttr::verify(EmitError emitError, int64_t lanes, int64_t tileM,
                                         int64_t tileN, int64_t blockM, int64_t blockN,
                                         int64_t blockK, int64_t fewRows, int64_t fewN, bool) {
  // A vector is at least a register of SSE, and at most a panel of the weights.
  constexpr int64_t narrowest = 4;
  constexpr int64_t panel = 16;
  constexpr int64_t wholeGroups = 32;
  return verifyFields(emitError, lanes,
                      {{"lanes", lanes, panel, narrowest},
                       {"tile_m", tileM, maxUnroll},
                       {"tile_n", tileN, 8 * std::min(lanes, maxLanes), lanes},
                       {"block_m", blockM, maxBlock},
                       {"block_n", blockN, maxBlock},
                       {"block_k", blockK, maxBlock, wholeGroups},
                       {"few_rows", fewRows, maxBlock},
                       {"few_n", fewN, maxBlock, panel}});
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
                                          int64_t rowThreads, bool, int64_t splits, bool) {
  return verifyPowersOfTwo(emitError, {{"lanes", lanes, maxGpuLanes},
                                       {"threads", threads, maxGpuThreads},
                                       {"row_threads", rowThreads, threads},
                                       {"splits", splits, maxPieces}});
}

LogicalResult GpuWindowScheduleAttr::verify(EmitError emitError, int64_t lanes, int64_t tile,
                                            int64_t threads) {
  return verifyThreadTile(emitError, lanes, tile, threads);
}

LogicalResult GpuDirectScheduleAttr::verify(EmitError emitError, int64_t lanes, int64_t tile,
                                            int64_t threads) {
  return verifyThreadTile(emitError, lanes, tile, threads);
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
                                           bool, bool) {
  constexpr int64_t warpgroupThreads = 128;
  if (failed(verifyFields(emitError, 1, {{"warpgroups", warpgroups, 2}})) ||
      failed(verifyFields(emitError, 1,
                          {{"block_m", blockM, maxMmaBlock, warpgroups * mmaPanel},
                           {"block_n", blockN, maxMmaBlock, mmaPanel / 2},
                           {"splits", splits, maxCluster}})))
    return mlir::failure();
  if (blockM * blockN > maxSumsInThread * warpgroupThreads * warpgroups)
    return emitError() << "a block must have at most " << maxSumsInThread * warpgroupThreads
                       << " results for each warpgroup";
  return verifyRing(emitError, stages);
}

LogicalResult GpuQuantizedScheduleAttr::verify(EmitError emitError, int64_t blockM, int64_t blockN,
                                               int64_t warps, int64_t teams, int64_t stages,
                                               bool wgmma) {
  // What one instruction takes, and the most sums that the registers of one group can hold.
  constexpr int64_t rows = 8;
  constexpr int64_t columns = 16;
  constexpr int64_t warpsInWarpgroup = 4;
  constexpr int64_t mostWarps = 16;
  constexpr int64_t mostPanels = 4;
  constexpr int64_t mostSumsInWarp = 4096;
  constexpr int64_t mostSums = 32768;
  if (failed(verifyPowersOfTwo(emitError, {{"block_m", blockM, maxMmaBlock, rows},
                                           {"warps", warps, mostWarps},
                                           {"teams", teams, warps}})) ||
      failed(verifyRing(emitError, stages)))
    return mlir::failure();
  int64_t inTeam = warps / teams;
  if (failed(verifyPowersOfTwo(
          emitError, {{"block_n", blockN, inTeam * mostPanels * columns, inTeam * columns}})))
    return mlir::failure();
  if (blockM * blockN > std::min(inTeam * mostSumsInWarp, mostSums / teams))
    return emitError() << "a block must have at most " << mostSumsInWarp
                       << " results for each warp of a team, and " << mostSums << " in all teams";
  if (wgmma && (inTeam < warpsInWarpgroup || stages < 3))
    return emitError() << "wgmma needs at least 4 warps in a team, and at least 3 stages";
  return success();
}

LogicalResult GpuFlashScheduleAttr::verify(EmitError emitError, bool wgmma, int64_t warps,
                                           int64_t blockQueries, int64_t blockKeys, int64_t stages,
                                           int64_t splits, bool, bool) {
  constexpr int64_t warpRows = 16; // The rows of one `mma.sync`.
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
    if (!isForGpu(schedule))
      return emitError() << "a choice is among a GPU's schedules, unlike " << schedule;
  return success();
}

LogicalResult GpuWalkScheduleAttr::verify(EmitError emitError, int64_t threads, int64_t pieces,
                                          int64_t rowThreads) {
  return verifyPowersOfTwo(emitError, {{"threads", threads, maxGpuThreads},
                                       {"pieces", pieces, maxPieces},
                                       {"row_threads", rowThreads, threads}});
}

bool isForGpu(mlir::Attribute schedule) {
  return schedule.getAbstractAttribute().getName().starts_with("tw.gpu_");
}

SmallVector<mlir::Attribute> variantsOf(mlir::Attribute schedule) {
  auto choice = dyn_cast<GpuChoiceScheduleAttr>(schedule);
  if (!choice)
    return {schedule};
  SmallVector<mlir::Attribute> variants;
  for (mlir::Attribute member : choice.getSchedules())
    variants.append(variantsOf(member));
  return variants;
}

Shape excessesOf(mlir::Attribute schedule, const IndexSpace &space) {
  auto choice = dyn_cast<GpuChoiceScheduleAttr>(schedule);
  if (!choice)
    return {0};
  ArrayRef<int64_t> limits = choice.getUpTo().asArrayRef();
  Expr size = space.volume(IndexSet::ofAll(choice.getOver().asArrayRef()));
  Shape excesses;
  for (auto [number, member] : llvm::enumerate(choice.getSchedules()))
    for (const Expr &inner : excessesOf(member, space))
      excesses.push_back(number < limits.size() ? inner + max(size - limits[number], 0) : inner);
  return excesses;
}

} // namespace tw
