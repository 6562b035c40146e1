// The CPU's generators. Each emits the body of a kernel function for one kind of schedule.

#pragma once

#include "codegen/cpu/RegisterTile.h"
#include "codegen/emit/Frame.h"
#include "runtime/Packing.h"

namespace tw::cpu {

/// What a launch of a generated kernel must provide.
struct KernelNeeds {
  /// A constant input that the kernel reads packed, as an extra buffer.
  struct PackedInput {
    unsigned input;
    rt::PackLayout layout;
  };

  Expr tasks;
  SmallVector<PackedInput, 1> packedInputs;
  /// The inputs that it reads only in that form.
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
