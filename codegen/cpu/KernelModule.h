// From a scheduled kernel to a module of loops and vector instructions.

#pragma once

#include "codegen/cpu/Generators.h"
#include "passes/Target.h"

namespace tw::cpu {

struct KernelModule {
  /// Defines one `rt::KernelFunction`.
  mlir::OwningOpRef<ModuleOp> module;
  KernelPlan plan;
  SmallVector<TileFunction, 1> tileFunctions;
};

/// `symbols` are the graph's. Fails if an edited schedule does not suit the packed layout.
Expected<KernelModule> generateKernel(KernelOp kernel, ArrayRef<std::string> symbols,
                                      const Target &target);

mlir::OwningOpRef<ModuleOp> generateTileFunction(mlir::MLIRContext *context,
                                                 const TileFunction &function,
                                                 const Target &target);

} // namespace tw::cpu
