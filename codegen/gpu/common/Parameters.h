// Gives a GPU's kernel only the parameters that it uses, and no more than a device takes.
//
// The parameters that do not fit are spilled: small launches before the kernel write them into a
// table in scratch memory, and the kernel reads them from there. OpenCL does not let a pointer
// outlive a launch, so there a spilled buffer is itself copied to scratch memory, and the table
// holds the copy's offset. An output is copied back afterwards.
//
//   scratch:   the kernel's own  |  table  |  copies of buffers

#pragma once

#include "codegen/executable/KernelPlan.h"
#include "codegen/gpu/common/GpuEmitter.h"
#include "ir/dialect/Dialect.h"

namespace tw::gpu {

/// The generators give a function every parameter that it could need, in the order that
/// `rt::Launch::parameters` describes for version 3. This rewrites the function of each stage in
/// `plans`, defines those that spill for it, and sets the stage's `parameters` and `spill`. It
/// erases the functions that no stage launches.
void fitParameters(GpuEmitter &e, llvm::StringMap<KernelPlan> &plans);

} // namespace tw::gpu
