#include "codegen/cpu/ShortAxes.h"

#include "codegen/cpu/Iteration.h"
#include "ir/analysis/Walk.h"
#include "passes/kernels/Kernels.h"
#include "passes/kernels/Reindex.h"
#include "passes/tiling/ChooseSchedule.h"

namespace tw::cpu {

/// A dimension that is innermost in more kernels than this is a length, and is seldom short. Each
/// copy takes time to compile.
constexpr size_t mostKernels = 4;

/// The dimensions that are the innermost of several indices in an access, those of stores first.
static SmallVector<std::string> innermostDimensionsOf(KernelOp kernel, GraphOp graph) {
  SmallVector<std::string> found;
  for (Operation &op : llvm::reverse(*kernel.getBody())) {
    Expr offset = isa<LoadOp, StoreOp>(op) ? indexMapOf(&op).value_or(0) : 0;
    SmallVector<unsigned> indices = offset.indices().list();
    for (const std::string &name : graph.getSymbols())
      if (llvm::any_of(
              indices,
              [&](unsigned index) { return kernel.getExtents()[index] == Expr::symbol(name); }) &&
          llvm::any_of(indices, [&](unsigned index) {
            return offset.strideOf(index) == Expr::symbol(name) &&
                   !kernel.getExtents()[index].asConstant();
          }))
        found.push_back(name);
  }
  return found;
}

std::map<StringRef, std::string> findShortAxes(ModuleOp module) {
  llvm::StringMap<SmallVector<StringRef>> users;
  for (KernelOp kernel : module.getOps<KernelOp>())
    if (llvm::isa_and_present<LoopsScheduleAttr, RowsScheduleAttr, WalkScheduleAttr>(
            kernel.getScheduleAttr()) &&
        llvm::none_of(*kernel.getBody(),
                      llvm::IsaPred<DotOp, ApplyOp, UpdateOp, OrderOp, SpectrumOp>))
      if (auto names = innermostDimensionsOf(kernel, graphOf(module)); !names.empty())
        users[names.front()].push_back(kernel.getSymName());
  std::map<StringRef, std::string> found;
  for (const auto &[name, kernels] : users)
    for (StringRef kernel :
         ArrayRef(kernels).take_front(kernels.size() <= mostKernels ? mostKernels : 0))
      found[kernel] = name;
  return found;
}

mlir::OwningOpRef<KernelOp> copyForSize(KernelOp kernel, StringRef name, int64_t size,
                                        const Target &target) {
  KernelOp copy = kernel.clone();
  copy.setSymName(fmt::format("{}.{}", kernel.getSymName(), size));
  renameSymbols(copy, name, Expr(size));
  // Joining indices could change the order of a walk.
  if (llvm::none_of(llvm::make_pointer_range(*copy.getBody()), walks))
    normalizeIndices(copy);
  copy.setScheduleAttr(tiling::scheduleForCpu({KernelStructure(copy), {}, target, {}, 0}));
  return copy;
}

void addVariant(KernelPlan &plan, KernelPlan copy, StringRef name, int64_t size) {
  Expr isChosen = isAtMost(Expr::symbol(name), size) - isAtMost(Expr::symbol(name), size - 1);
  for (KernelPlan::Stage &stage : plan.stages)
    stage.isChosen = max(stage.isChosen.value_or(1) - isChosen, 0);
  for (KernelPlan::Stage &stage : copy.stages) {
    stage.isChosen = isChosen;
    plan.stages.push_back(stage);
  }
  plan.scratchBytes = max(plan.scratchBytes, copy.scratchBytes);
  plan.sharedBytes = max(plan.sharedBytes, copy.sharedBytes);
}

} // namespace tw::cpu
