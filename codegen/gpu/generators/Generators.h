// The generators that all GPUs share. Each emits what one thread does, and returns the number of
// groups.

#pragma once

#include "codegen/gpu/generators/ThreadGroup.h"

namespace tw::gpu {

Expr emitLoops(ThreadGroup &group, GpuLoopsScheduleAttr schedule);

/// Loops for the parts that do not reduce, beside another generator's tasks.
void addPlainParts(ThreadGroup &group, emit::TaskList &tasks);

Expr emitWindows(ThreadGroup &group, const Window &window, GpuWindowScheduleAttr schedule);

/// A split reduction has two stages, and all else has only stage 0.
Expr emitRows(ThreadGroup &group, const RowProgram &program, GpuRowsScheduleAttr schedule,
              int stage);

Expr emitProducts(ThreadGroup &group, ArrayRef<Product> products, GpuProductScheduleAttr schedule);

Expr emitAttention(ThreadGroup &group, const Attention &attention,
                   GpuAttentionScheduleAttr schedule);

} // namespace tw::gpu
