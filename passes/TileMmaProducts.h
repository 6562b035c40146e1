// The tiling pass's formulas for products on NVIDIA's tensor cores.

#pragma once

#include "ir/KernelStructure.h"
#include "passes/Target.h"

namespace tw {

/// Null unless the kernel is a product that the target's tensor cores may take.
mlir::Attribute scheduleMmaProducts(const KernelStructure &structure, const GpuTarget &target,
                                    Precision precision, ArrayRef<LaunchOp> launches);

} // namespace tw
