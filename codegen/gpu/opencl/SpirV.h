// Running LLVM's SPIR-V back end more than once in a process.

#pragma once

#include "codegen/llvm/Llvm.h"

namespace tw::gpu {

/// The bytes of a SPIR-V module, which do not depend on earlier calls. Thread-safe.
std::string emitSpirV(llvm::Module &module, llvm::TargetMachine &machine);

} // namespace tw::gpu
