// From a scheduled kernel to a module of loops and vector instructions.

#pragma once

#include "codegen/cpu/Generators.h"
#include "passes/Target.h"

namespace tw::cpu {

struct KernelModule {
  /// Defines an `rt::KernelFunction` for each stage.
  mlir::OwningOpRef<ModuleOp> module;
  KernelPlan plan;
  SharedFunctions functions;
};

/// `symbols` are the graph's. Fails if an edited schedule does not suit the packed layout.
Expected<KernelModule> generateKernel(KernelOp kernel, ArrayRef<std::string> symbols,
                                      const Target &target);

/// For one of `KernelModule::functions`.
mlir::OwningOpRef<ModuleOp> generateFunction(mlir::MLIRContext *context, const Target &target,
                                             llvm::function_ref<void(emit::Emitter &)> define);

} // namespace tw::cpu
