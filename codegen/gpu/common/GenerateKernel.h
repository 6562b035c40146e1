// From a scheduled kernel to functions in a GPU's module.

#pragma once

#include "codegen/executable/KernelPlan.h"
#include "codegen/gpu/common/GpuEmitter.h"
#include "ir/analysis/Prologues.h"

namespace tw::gpu {

/// `number` is the kernel's place in its module, and `symbols` are the graph's. Fails if an edited
/// schedule asks for more than the device has.
Expected<KernelPlan> generateKernel(GpuEmitter &emitter, KernelOp kernel, size_t number,
                                    ArrayRef<std::string> symbols);

/// The stages that stand for all launches of `group` in the calls that choose them, with the first
/// of its host's variants. There are none if that lacks the shared memory.
KernelPlan generateGroup(GpuEmitter &emitter, const LaunchGroup &group, mlir::SymbolTable &kernels,
                         size_t number, ArrayRef<std::string> symbols);

} // namespace tw::gpu
