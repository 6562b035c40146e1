// From scheduled kernels to modules of loops and vector instructions.

#pragma once

#include "codegen/cpu/Generators.h"
#include "codegen/cpu/ShortAxes.h"
#include "codegen/cpu/TiedTables.h"
#include "ir/analysis/TileLoop.h"
#include "passes/target/Target.h"

#include "llvm/ADT/StringSet.h"

#include <deque>

namespace tw::cpu {

/// A module for each kernel, which defines an `rt::KernelFunction` for each of its stages, and then
/// one for each group of kernels and for each function that they share. They are made one at a
/// time, since a module takes a hundred times the memory of its machine code.
class KernelModules {
public:
  /// `symbols` are the graph's. `kernels` are some of `module`'s, and they and `target` must
  /// outlive this.
  KernelModules(ModuleOp module, ArrayRef<KernelOp> kernels, ArrayRef<std::string> symbols,
                const Target &target);

  size_t kernelsLeft() const { return waiting.size() + loops.size(); }
  /// All that the code depends on beside the kernels, the symbols and the target.
  std::string describeTables() const;
  /// Null after the last. Fails if an edited schedule does not suit the packed layout.
  Expected<mlir::OwningOpRef<ModuleOp>> next();
  /// Those of all kernels, whether or not their modules were asked for.
  Expected<llvm::StringMap<KernelPlan>> takePlans();

private:
  /// Fills `loops`, and gives the kernels that some call may launch alone.
  llvm::StringSet<> findLoops(ModuleOp module, ArrayRef<KernelOp> kernels);
  Expected<mlir::OwningOpRef<ModuleOp>> generate(KernelOp kernel);
  Expected<KernelPlan> defineStages(emit::Emitter &emitter, KernelOp kernel);
  /// The inputs of `kernel` whose lookups read the packed weight of a product.
  SmallVector<KernelPlan::PackedInput, 1> packedTablesOf(KernelOp kernel) const;

  SmallVector<TiedTable> tiedTables;
  std::map<StringRef, ShortAxes> shortAxes;
  /// Those that read a tied table come last, when the product has decided on its layout.
  std::deque<KernelOp> waiting;
  /// With the keys of their groups.
  std::vector<std::pair<std::string, TileLoop>> loops;
  const Target &target;
  mlir::MLIRContext *context;
  llvm::StringMap<int64_t> symbolPositions;
  llvm::StringMap<KernelPlan> plans;
  SharedFunctions functions;
};

} // namespace tw::cpu
