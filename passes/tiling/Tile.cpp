// Chooses each kernel's generator and sizes, from the kernel's structure and the target.
//
//   tw.kernel @product(...) over [seq, 1536, 384] {
// =>
//   tw.kernel @product(...) over [seq, 1536, 384]
//       schedule #tw.product<lanes = 16, tile_m = 6, tile_n = 64, ..., prepacked = true> {
//
// A kernel that has a schedule for this kind of device keeps it, so a person can edit one and
// compile the file again. tiling/ has the formulas.

#include "ir/dialect/Context.h"
#include "passes/kernels/Kernels.h"
#include "passes/kernels/Reindex.h"
#include "passes/pipeline/Passes.h"
#include "passes/tiling/SmallWeights.h"

namespace tw {

#define GEN_PASS_DEF_TILE
#include "passes/pipeline/Passes.h.inc"

namespace {

struct Tile : impl::TileBase<Tile> {
  using TileBase::TileBase;

  /// Takes the place of the option `arch`.
  std::optional<Target> given;
  Optimizations enabled;

  void runOnOperation() override {
    Expected<Target> target = given ? Expected<Target>(*given) : Target::named(arch);
    if (!target) {
      reportError(getOperation().getLoc(), target.takeError());
      return signalPassFailure();
    }
    const std::optional<GpuTarget> &gpu = target->gpu;
    auto launches = launchesOf(getOperation());
    int64_t weightBytes = weightBytesOf(getOperation());
    for (auto kernel : getOperation().getOps<KernelOp>()) {
      // On a CPU, a division in each lane costs more than a run's last vector.
      constexpr int64_t shortestRun = 16;
      if (!gpu && !kernel.getScheduleAttr() && enabled.has(Optimization::Tile))
        splitRowIntoRuns(kernel, shortestRun);
      tiling::Subject subject{KernelStructure(kernel), launches[kernel.getSymName()], *target,
                              enabled, weightBytes};
      if (mlir::Attribute kept = kernel.getScheduleAttr();
          kept && isForGpu(kept) == gpu.has_value() && suitsWeights(subject, kept))
        continue;
      kernel.setScheduleAttr(gpu ? scheduleForGpu(subject, *gpu) : scheduleForCpu(subject));
    }
  }
};

} // namespace

std::unique_ptr<mlir::Pass> createTile(const Target &target, Optimizations enabled) {
  auto pass = std::make_unique<Tile>();
  pass->given = target;
  pass->enabled = enabled;
  return pass;
}

} // namespace tw
