// The CPU's generators. Each emits the body of a kernel function for one kind of schedule.

#pragma once

#include "codegen/KernelPlan.h"
#include "codegen/cpu/RegisterTile.h"
#include "codegen/emit/Tasks.h"
#include "ir/Schedules.h"
#include "ir/Walk.h"

namespace tw::cpu {

/// What a generator has decided. See `KernelPlan`.
struct KernelNeeds {
  Expr tasks;
  SmallVector<KernelPlan::PackedInput, 1> packedInputs;
  SmallVector<unsigned, 1> unreadInputs;
  /// The shared functions that it calls.
  SmallVector<TileFunction, 1> tileFunctions;
};

KernelNeeds emitLoops(emit::Frame &frame, LoopsScheduleAttr schedule);
/// Loops for the parts that do not reduce, beside another generator's tasks.
void addPlainParts(emit::Frame &frame, emit::TaskList &tasks, int64_t lanes);

KernelNeeds emitWindows(emit::Frame &frame, const Window &window, WindowScheduleAttr schedule);
KernelNeeds emitWalk(emit::Frame &frame, const Walk &walk, WalkScheduleAttr schedule);
KernelNeeds emitRows(emit::Frame &frame, const RowProgram &program, RowsScheduleAttr schedule);
KernelNeeds emitProducts(emit::Frame &frame, ArrayRef<Product> products,
                         ProductScheduleAttr schedule);
KernelNeeds emitAttention(emit::Frame &frame, const Attention &attention,
                          AttentionScheduleAttr schedule);

} // namespace tw::cpu
