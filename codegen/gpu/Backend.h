// From a module of GPU kernels to what a driver takes.

#pragma once

#include "ir/Dialect.h"
#include "passes/Target.h"

namespace tw::gpu {

/// Both lower `module`, which a `GpuEmitter` made for `target`, in place.
Expected<std::string> compileToLlvmIr(ModuleOp module, const Target &target);
/// PTX, the bytes of a SPIR-V module, or OpenCL C.
Expected<std::string> compileToImage(ModuleOp module, const Target &target);

} // namespace tw::gpu
