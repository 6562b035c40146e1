// The generators of matrix products and convolutions on NVIDIA's tensor cores.

#pragma once

#include "codegen/gpu/cuda/LaunchResources.h"
#include "ir/analysis/MmaProduct.h"
#include "ir/dialect/Schedules.h"

namespace tw::gpu {

/// A schedule with splits has a second stage.
Expr emitMmaProducts(ThreadGroup &group, ArrayRef<MmaProduct> products, GpuMmaScheduleAttr schedule,
                     int stage);

Generator wgmmaGenerator(const KernelStructure &structure,
                         const SmallVector<MmaProduct, 1> &products, GpuWgmmaScheduleAttr schedule);

} // namespace tw::gpu
