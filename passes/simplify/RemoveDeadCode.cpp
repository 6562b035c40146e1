// Removes the ops and kernels that no output needs.
//
//   %0 = tw.map exp %x : f32[n]
//   %1 = tw.map neg %0 : f32[n]        =>    tw.output ["y"] %x : f32[n]
//   tw.output ["y"] %x : f32[n]
//
// Inputs and guards stay: they are part of what a caller sees.

#include "ir/dialect/Loops.h"
#include "ir/dialect/Steps.h"
#include "passes/pipeline/Passes.h"

namespace tw {

#define GEN_PASS_DEF_REMOVEDEADCODE
#include "passes/pipeline/Passes.h.inc"

/// For a function of scalars, whose ops may have effects.
static void removeUnusedOps(mlir::Block &body) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body))) {
    if (mlir::isOpTriviallyDead(&op)) {
      op.erase();
      continue;
    }
    for (mlir::Region &region : op.getRegions())
      removeUnusedOps(region.front());
  }
}

void removeDeadCode(ModuleOp module) {
  if (GraphOp graph = graphOf(module))
    eraseUnusedOps(graph);
  for (mlir::Block *body : bodiesOf(module))
    for (ApplyOp apply : body->getOps<ApplyOp>())
      removeUnusedOps(apply.getBody());
  llvm::DenseSet<StringRef> launched;
  module.walk([&](LaunchOp launch) { launched.insert(launch.getKernel()); });
  for (KernelOp kernel : llvm::make_early_inc_range(module.getOps<KernelOp>()))
    if (!launched.contains(kernel.getSymName()))
      kernel.erase();
}

namespace {

struct RemoveDeadCode : impl::RemoveDeadCodeBase<RemoveDeadCode> {
  void runOnOperation() override { removeDeadCode(getOperation()); }
};

} // namespace
} // namespace tw
