// From a scheduled kernel to functions in a GPU's module.

#pragma once

#include "codegen/executable/KernelPlan.h"
#include "codegen/gpu/common/GpuEmitter.h"

namespace tw::gpu {

/// `number` is the kernel's place in its module, and `symbols` are the graph's. Fails if an edited
/// schedule asks for more than the device has.
Expected<KernelPlan> generateKernel(GpuEmitter &emitter, KernelOp kernel, size_t number,
                                    ArrayRef<std::string> symbols);

} // namespace tw::gpu
