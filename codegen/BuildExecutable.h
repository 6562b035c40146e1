// From a planned launch list to the runtime's executable.

#pragma once

#include "codegen/cpu/KernelModule.h"
#include "codegen/cpu/Linker.h"

namespace tw {

/// Copies or packs the weights. `kernels` has each of the module's kernels by name.
Expected<std::shared_ptr<const rt::Executable>>
buildExecutable(GraphOp graph, const llvm::StringMap<cpu::KernelModule> &kernels,
                const cpu::LinkedCode &code);

} // namespace tw
