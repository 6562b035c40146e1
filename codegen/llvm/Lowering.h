// From the generators' dialects to LLVM IR.

#pragma once

#include "ir/dialect/Dialect.h"

namespace llvm {
class LLVMContext;
class Module;
} // namespace llvm

namespace tw {

/// Lowers `module` in place and translates it.
Expected<std::unique_ptr<llvm::Module>> lowerToLlvm(ModuleOp module, llvm::LLVMContext &context);

/// Runs `work` on this thread and on as many others as there are cores and jobs for.
void runOnThreads(size_t jobs, llvm::function_ref<void()> work);

/// Calls `lowerToLlvm` for each module that `next` gives before it gives null, and returns what
/// `compile` makes of them on up to `jobs` threads. That gets a module's number, and an LLVM
/// context that no other module shares. One thread at a time calls `next`, and its module is freed
/// once translated.
Expected<std::vector<std::string>>
compileEach(size_t jobs, llvm::function_ref<Expected<mlir::OwningOpRef<ModuleOp>>()> next,
            llvm::function_ref<Expected<std::string>(llvm::Module &, size_t)> compile);

} // namespace tw
