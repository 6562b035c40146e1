// The tiling pass's formulas for GPUs.

#pragma once

#include "ir/KernelStructure.h"
#include "passes/Optimizations.h"
#include "passes/Target.h"

namespace tw {

/// `launches` are the kernel's.
mlir::Attribute scheduleForGpu(KernelOp kernel, const Target &target, Optimizations enabled,
                               ArrayRef<LaunchOp> launches);

/// A `#tw.gpu_choice`, without the schedules that a constant volume of `over` rules out. The last
/// of those with no limit is a fallback for where TMA fails, if there are two.
mlir::Attribute chooseBySize(const KernelStructure &structure, IndexSet over,
                             ArrayRef<int64_t> limits, ArrayRef<mlir::Attribute> schedules);

} // namespace tw
