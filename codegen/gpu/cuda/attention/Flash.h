// The generators of `#tw.gpu_flash`: attention on tensor cores, with the scores in registers.

#pragma once

#include "codegen/gpu/cuda/LaunchResources.h"
#include "ir/analysis/FlashAttention.h"
#include "ir/dialect/Schedules.h"

namespace tw::gpu {

struct AttentionShape;
class KeyPieces;

/// Its stages map a stored mask, attend, and join the pieces of split keys.
Generator flashGenerator(const FlashAttention &attention, GpuFlashScheduleAttr schedule);

/// Each returns the number of groups.
Expr emitMmaAttention(const AttentionShape &shape, const KeyPieces &pieces,
                      GpuFlashScheduleAttr schedule);
Expr emitWgmmaAttention(const AttentionShape &shape, GpuFlashScheduleAttr schedule);

} // namespace tw::gpu
