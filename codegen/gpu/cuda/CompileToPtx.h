// From a module of CUDA kernels through LLVM.

#pragma once

#include "ir/dialect/Dialect.h"

namespace tw::gpu {

/// Both lower `module` in place.
Expected<std::string> compileToLlvmIr(ModuleOp module, StringRef arch);
Expected<std::string> compileToPtx(ModuleOp module, StringRef arch);

} // namespace tw::gpu
