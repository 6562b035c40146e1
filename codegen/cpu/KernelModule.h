// From a scheduled kernel to a module of loops and vector instructions.

#pragma once

#include "codegen/cpu/Generators.h"

namespace tw::cpu {

struct KernelModule {
  /// Defines one `rt::KernelFunction`, named by `symbolOf`.
  mlir::OwningOpRef<ModuleOp> module;
  KernelNeeds needs;
  Expr scratchBytes;
};

/// The function's name. It has a prefix, so that no kernel can take the name of a library function.
std::string symbolOf(KernelOp kernel);

/// `symbols` are the graph's. Fails if an edited schedule does not suit the packed layout.
Expected<KernelModule> generateKernel(KernelOp kernel, ArrayRef<std::string> symbols);

mlir::OwningOpRef<ModuleOp> generateTileFunction(mlir::MLIRContext *context,
                                                 const TileFunction &function);

} // namespace tw::cpu
