// The generators of matrix products and convolutions on NVIDIA's tensor cores.

#pragma once

#include "codegen/gpu/cuda/LaunchResources.h"
#include "ir/analysis/MmaProduct.h"
#include "ir/dialect/Schedules.h"

namespace tw::gpu {

/// A schedule with splits has a second stage.
Expr emitMmaProducts(ThreadGroup &group, ArrayRef<MmaProduct> products, GpuMmaScheduleAttr schedule,
                     int stage);

int64_t groupSizeOf(GpuWgmmaScheduleAttr schedule, bool isSplit);
Expr emitWgmmaProducts(ThreadGroup &group, ArrayRef<MmaProduct> products,
                       GpuWgmmaScheduleAttr schedule);

} // namespace tw::gpu
