// From scheduled kernels to modules of loops and vector instructions.

#pragma once

#include "codegen/cpu/Generators.h"
#include "passes/target/Target.h"

namespace tw::cpu {

/// A module for each kernel, which defines an `rt::KernelFunction` for each of its stages, and then
/// one for each function that they share. They are made one at a time, since a module takes a
/// hundred times the memory of its machine code.
class KernelModules {
public:
  /// `symbols` are the graph's. `kernels` and `target` must outlive this.
  KernelModules(ArrayRef<KernelOp> kernels, ArrayRef<std::string> symbols, const Target &target);

  size_t kernelsLeft() const { return kernels.size(); }
  /// Null after the last. Fails if an edited schedule does not suit the packed layout.
  Expected<mlir::OwningOpRef<ModuleOp>> next();
  /// Those of all kernels, whether or not their modules were asked for.
  Expected<llvm::StringMap<KernelPlan>> takePlans();

private:
  Expected<mlir::OwningOpRef<ModuleOp>> generate(KernelOp kernel);

  ArrayRef<KernelOp> kernels;
  const Target &target;
  mlir::MLIRContext *context = nullptr;
  llvm::StringMap<int64_t> symbolPositions;
  llvm::StringMap<KernelPlan> plans;
  SharedFunctions functions;
};

} // namespace tw::cpu
