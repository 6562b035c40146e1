// The tiling pass's formulas for GPUs.

#pragma once

#include "ir/Dialect.h"
#include "passes/Target.h"

namespace tw {

mlir::Attribute scheduleForGpu(KernelOp kernel, const GpuTarget &target);

} // namespace tw
