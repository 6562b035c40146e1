// The tiling pass's formulas, in a file for each kind of hardware. ir/dialect/Schedules.td explains
// what they choose.

#pragma once

#include "ir/analysis/KernelStructure.h"
#include "ir/dialect/Schedules.h"
#include "passes/pipeline/Passes.h"

namespace tw::tiling {

/// The size that a symbolic extent is assumed to have, where a schedule needs a number. None is
/// measured: each is a round size at which that hardware is busy, such as a sentence's tokens for a
/// CPU and a large language model's width for tensor cores. It affects only the choice of schedule.
constexpr struct {
  int64_t cpu = 256, gpu = 512, tensorCores = 4096;
} typicalExtent;

/// A kernel that needs a schedule, and all that the choice depends on.
struct Subject {
  mlir::MLIRContext *context() const { return structure.kernel->getContext(); }

  /// The number of points that `indices` span, or `guess` if that depends on a named dimension.
  int64_t volumeOr(IndexSet indices, int64_t guess) const {
    return structure.space.volume(indices).asConstant().value_or(guess);
  }

  bool isConstantInEachLaunch(unsigned input) const {
    return llvm::all_of(launches,
                        [&](LaunchOp launch) { return isConstant(launch.getInputs()[input]); });
  }

  KernelStructure structure;
  ArrayRef<LaunchOp> launches;
  const Target &target;
  Optimizations enabled;
  /// Of all the model's weights.
  int64_t weightBytes;
};

mlir::Attribute scheduleForCpu(const Subject &subject);
/// A `#tw.low_bit` if all of the kernel's products have quantised weights, and otherwise `plain`.
mlir::Attribute preferLowBit(const Subject &subject, ProductScheduleAttr plain);
mlir::Attribute scheduleForGpu(const Subject &subject, const GpuTarget &gpu);

// For NVIDIA's tensor cores. Each gives null for a kernel that does not suit.
/// `plain` is the schedule without tensor cores, for the calls that are too deep for them.
mlir::Attribute scheduleMmaProducts(const Subject &subject, const GpuTarget &gpu,
                                    mlir::Attribute plain);
mlir::Attribute scheduleQuantizedProducts(const Subject &subject, const GpuTarget &gpu);
mlir::Attribute scheduleFlashAttention(const Subject &subject, const GpuTarget &gpu);

/// A lower bound of the points that `indices` span, if they span any.
int64_t leastVolume(const KernelStructure &structure, IndexSet indices);

/// A `#tw.gpu_choice`, without the schedules that the extents of `over` rule out. Those
/// after the first without a limit are fallbacks, for where TMA fails or the depth is too great.
mlir::Attribute chooseBySize(const KernelStructure &structure, IndexSet over,
                             ArrayRef<int64_t> limits, ArrayRef<mlir::Attribute> schedules);

} // namespace tw::tiling
