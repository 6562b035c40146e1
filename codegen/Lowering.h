// From the generators' dialects to LLVM IR.

#pragma once

#include "ir/Dialect.h"

namespace llvm {
class LLVMContext;
class Module;
} // namespace llvm

namespace tw {

/// Lowers `module` in place and translates it.
Expected<std::unique_ptr<llvm::Module>> lowerToLlvm(ModuleOp module, llvm::LLVMContext &context);

} // namespace tw
