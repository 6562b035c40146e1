// The generators that all GPUs share. Each emits what one thread does, and returns the number of
// groups.

#pragma once

#include "codegen/gpu/common/ThreadGroup.h"
#include "ir/analysis/Walk.h"
#include "ir/dialect/Schedules.h"

namespace tw::gpu {

Expr emitLoops(ThreadGroup &group, GpuLoopsScheduleAttr schedule);

/// Loops for the parts that do not reduce, beside another generator's tasks.
void addPlainParts(ThreadGroup &group, emit::TaskList &tasks);
/// The same for groups that stay. The thread is the `first`th of `threads` that share the work.
void storePlainParts(ThreadGroup &group, Val first, Val threads);
Expr countPlainResults(const Frame &frame);

Expr emitWindows(ThreadGroup &group, const Window &window, GpuWindowScheduleAttr schedule);

Generator scanGenerator(const Walk &walk, GpuWalkScheduleAttr schedule);
Generator sortGenerator(const KernelStructure &structure, const Walk &walk,
                        GpuWalkScheduleAttr schedule);
Generator scatterGenerator(const KernelStructure &structure, const Walk &walk,
                           GpuWalkScheduleAttr schedule);

Expr emitSpectra(ThreadGroup &group, const Walk &walk);

/// A split reduction has two stages.
Expr emitRows(ThreadGroup &group, const RowProgram &program, GpuRowsScheduleAttr schedule,
              int stage);

int stagesOf(const KernelStructure &structure, ArrayRef<Product> products,
             GpuProductScheduleAttr schedule);
Expr emitProducts(ThreadGroup &group, ArrayRef<Product> products, GpuProductScheduleAttr schedule,
                  int stage);

Expr emitDirectProducts(ThreadGroup &group, ArrayRef<Product> products,
                        GpuDirectScheduleAttr schedule);

Expr emitAttention(ThreadGroup &group, const Attention &attention,
                   GpuAttentionScheduleAttr schedule);

} // namespace tw::gpu
