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

/// A dimension that is the innermost of several indices in an access, by preference in a store.
static ShortAxes innermostAxisOf(KernelOp kernel) {
  for (Operation &op : llvm::reverse(*kernel.getBody())) {
    Expr offset = isa<LoadOp, StoreOp>(op) ? indexMapOf(&op).value_or(0) : 0;
    SmallVector<unsigned> indices = offset.indices().list();
    for (unsigned inner : indices) {
      const Expr &extent = kernel.getExtents()[inner];
      if (std::optional<StringRef> name = extent.asSymbol();
          name && llvm::any_of(indices, [&](unsigned outer) {
            return offset.strideOf(outer) == extent && !kernel.getExtents()[outer].asConstant();
          }))
        return {*name};
    }
  }
  return {};
}

/// The dimensions that would leave a product's right operand a small matrix.
static ShortAxes matrixSidesOf(KernelOp kernel) {
  std::optional<SmallVector<Product, 1>> products = Product::match(KernelStructure(kernel));
  if (!products || products->size() > 1 || products->front().isInteger() ||
      !products->front().taps.empty())
    return {};
  ShortAxes names;
  for (unsigned index : {products->front().n, products->front().k}) {
    const Expr &extent = kernel.getExtents()[index];
    if (std::optional<StringRef> name = extent.asSymbol())
      names.push_back(*name);
    else if (!provablyAtMost(extent, shortSizes.back()))
      return {};
  }
  return names;
}

static ShortAxes shortAxesOf(KernelOp kernel) {
  mlir::Attribute schedule = kernel.getScheduleAttr();
  if (!schedule ||
      llvm::any_of(*kernel.getBody(), llvm::IsaPred<ApplyOp, UpdateOp, OrderOp, SpectrumOp>))
    return {};
  if (isa<ProductScheduleAttr>(schedule))
    return matrixSidesOf(kernel);
  bool isPlain = isa<LoopsScheduleAttr, RowsScheduleAttr, WalkScheduleAttr>(schedule) &&
                 kernel.getOps<DotOp>().empty();
  return isPlain ? innermostAxisOf(kernel) : ShortAxes();
}

std::map<StringRef, ShortAxes> findShortAxes(ModuleOp module) {
  SmallVector<std::string> dimensions = graphOf(module).getSymbols();
  std::map<StringRef, ShortAxes> found;
  llvm::StringMap<size_t> users;
  for (KernelOp kernel : module.getOps<KernelOp>())
    if (ShortAxes names = shortAxesOf(kernel);
        !names.empty() &&
        llvm::all_of(names, [&](StringRef name) { return llvm::is_contained(dimensions, name); })) {
      ++users[names.front()];
      found[kernel.getSymName()] = names;
    }
  std::erase_if(found,
                [&](const auto &entry) { return users[entry.second.front()] > mostKernels; });
  return found;
}

mlir::OwningOpRef<KernelOp> copyForSize(KernelOp kernel, const ShortAxes &names, int64_t size,
                                        const Target &target) {
  KernelOp copy = kernel.clone();
  copy.setSymName(fmt::format("{}.{}", kernel.getSymName(), size));
  renameSymbols(copy, names, Shape(names.size(), size));
  // Joining indices could change the order of a walk.
  if (llvm::none_of(llvm::make_pointer_range(*copy.getBody()), walks))
    normalizeIndices(copy);
  copy.setScheduleAttr(tiling::scheduleForCpu({KernelStructure(copy), {}, target, {}, 0}));
  return copy;
}

void addVariant(KernelPlan &plan, KernelPlan copy, const ShortAxes &names, int64_t size) {
  Expr isChosen = 1;
  for (StringRef name : names)
    isChosen *= isAtMost(Expr::symbol(name), size) - isAtMost(Expr::symbol(name), size - 1);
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
