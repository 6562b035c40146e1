// The passes of Passes.td, and the two pipelines that they form.

#pragma once

#include "ir/dialect/Dialect.h"
#include "passes/pipeline/Optimizations.h"
#include "passes/target/Target.h"

#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"

namespace tw {

#define GEN_PASS_DECL
#include "passes/pipeline/Passes.h.inc"

std::unique_ptr<mlir::Pass> createTile(const Target &target, Optimizations enabled);

/// The passes that quantise a graph, and so change its results by more than a rounding. The next
/// pipeline starts with them. They leave a graph alone that they have already rewritten.
void addQuantizingPasses(mlir::OpPassManager &passes, const Target &target);
/// From any graph to a simpler one. The target decides only how quantised products are written.
void addSimplifyPasses(mlir::OpPassManager &passes, const Target &target,
                       Optimizations enabled = {});
/// From a graph to scheduled kernels and a launch list with its memory plan.
void addKernelPasses(mlir::OpPassManager &passes, const Target &target, Optimizations enabled,
                     bool takesNotes = false);

/// True of a constant whose elements are stored. One that repeats a single element is computed.
inline bool isConstant(Value value) {
  return llvm::isa_and_present<ConstantOp, WeightOp>(value.getDefiningOp()) && !splatOf(value);
}

/// True of a constant or a view of one, if no named dimension has a say in it.
bool isConstantView(Value value);
/// Evaluates such a value, or one op on such values. It gives nothing if that fails.
std::optional<Tensor> computeConstant(Value value);

/// What `tw-remove-dead-code` does, for passes that leave such code behind.
void removeDeadCode(ModuleOp module);

/// Makes the passes and pipelines known by name, for `tenweld-opt`.
void registerPasses();

} // namespace tw
