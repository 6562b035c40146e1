// Marks the launches that share a loop over tiles with the launch behind them.
//
//   %0 = tw.launch @expand(%x, %w0)            %0 = tw.launch @expand(%x, %w0) {tw.prologue}
//   %1 = tw.launch @depthwise(%0, %w1)    =>   %1 = tw.launch @depthwise(%0, %w1) {tw.prologue}
//   %2 = tw.launch @project(%1, %w2)           %2 = tw.launch @project(%1, %w2)

#include "ir/analysis/Prologues.h"
#include "ir/analysis/TileLoop.h"
#include "ir/dialect/Symbols.h"
#include "passes/pipeline/Passes.h"

namespace tw {

#define GEN_PASS_DEF_GROUPKERNELS
#include "passes/pipeline/Passes.h.inc"

namespace {

/// Each window in a group widens the rows that a thread's first tile computes for nothing.
constexpr size_t mostMembers = 4;
/// Where sizes are symbolic, a group must pay for a picture of this side, or for this many rows.
constexpr int64_t usualSide = 256, usualRows = 1024;

struct GroupKernels : impl::GroupKernelsBase<GroupKernels> {
  using GroupKernelsBase::GroupKernelsBase;

  /// True if the loop's first member is worth having in it.
  bool pays(const TileLoop &loop) const {
    int64_t weightBytes = 0;
    for (const TileLoop::Member &member : loop.members)
      for (Value input : LaunchOp(member.launch).getInputs())
        weightBytes += isConstant(input) ? typeOf(input).getNumBytes().constantTerm() : 0;
    return weightBytes <= cacheBytes / 2 &&
           valueAtSize(loop.pays(1, cacheBytes), loop.hasImages ? usualSide : usualRows) == 1;
  }

  void runOnOperation() override {
    GraphOp graph = graphOf(getOperation());
    if (!graph)
      return;
    mlir::SymbolTable kernels(getOperation());
    SmallVector<LaunchOp> group;
    for (Operation &op : llvm::reverse(graph.getBody())) {
      if (isa<ReshapeOp, ConstantOp, WeightOp, GuardOp>(op))
        continue;
      auto launch = dyn_cast<LaunchOp>(op);
      if (!launch) {
        group.clear();
        continue;
      }
      group.insert(group.begin(), launch);
      std::optional<TileLoop> loop = group.size() > 1 && group.size() <= mostMembers
                                         ? TileLoop::match(group, kernels)
                                         : std::nullopt;
      if (loop && pays(*loop))
        launch->setAttr(prologueName, mlir::UnitAttr::get(&getContext()));
      else
        group.truncate(1);
    }
  }
};

} // namespace
} // namespace tw
