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

/// Does that for each of `modules`, and gives what `compile` makes of them on as many threads as
/// there are cores. It gets a module's number, and an LLVM context that no other module shares.
Expected<std::vector<std::string>>
compileEach(ArrayRef<ModuleOp> modules,
            llvm::function_ref<Expected<std::string>(llvm::Module &, size_t)> compile);

} // namespace tw
