// The generators of `#tw.gpu_flash`: attention on tensor cores, with the scores in registers.

#pragma once

#include "codegen/gpu/cuda/LaunchResources.h"
#include "ir/analysis/FlashAttention.h"
#include "ir/dialect/Schedules.h"

namespace tw::gpu {

/// The threads in a group of each stage. Split keys have a second one.
SmallVector<int64_t, 2> groupSizesFor(GpuFlashScheduleAttr schedule);

/// Each returns the number of groups.
Expr emitMmaAttention(ThreadGroup &group, const FlashAttention &attention,
                      GpuFlashScheduleAttr schedule, int stage);
Expr emitWgmmaAttention(ThreadGroup &group, const FlashAttention &attention,
                        GpuFlashScheduleAttr schedule);

} // namespace tw::gpu
