// Schedules attention for tensor cores.

#pragma once

#include "ir/KernelStructure.h"
#include "passes/Target.h"

namespace tw {

/// A `#tw.gpu_flash` or a choice among them; or null if the kernel or the target does not suit.
mlir::Attribute scheduleFlashAttention(const KernelStructure &structure, const GpuTarget &target,
                                       Precision precision);

} // namespace tw
