// The CPU's generators. Each emits the body of a kernel function for one kind of schedule.

#pragma once

#include "codegen/KernelPlan.h"
#include "codegen/cpu/RegisterTile.h"
#include "codegen/emit/Frame.h"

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
KernelNeeds emitRows(emit::Frame &frame, const RowProgram &program, RowsScheduleAttr schedule);
KernelNeeds emitProducts(emit::Frame &frame, ArrayRef<Product> products,
                         ProductScheduleAttr schedule);
KernelNeeds emitAttention(emit::Frame &frame, const Attention &attention,
                          AttentionScheduleAttr schedule);

} // namespace tw::cpu
