#include "ir/analysis/Updates.h"
#include "ir/analysis/Walk.h"
#include "ir/dialect/ScatterMarks.h"

#include "ir/analysis/KernelStructure.h"
#include "ir/dialect/Schedules.h"

namespace tw {

/// True if its generator evaluates and stores each element exactly once.
static bool visitsOnce(KernelOp kernel) {
  mlir::Block &body = *kernel.getBody();
  // A CPU's product keeps its sums elsewhere until they are complete.
  bool takesDots = llvm::isa_and_present<ProductScheduleAttr>(kernel.getScheduleAttr());
  return llvm::none_of(body, [&](Operation &op) {
    return walks(&op) || (reduces(&op) && !(takesDots && isa<DotOp>(op)));
  });
}

SmallVector<mlir::BlockArgument, 1> inputsUpdatedBy(Value result, mlir::SymbolTable &kernels) {
  auto launch = result.getDefiningOp<LaunchOp>();
  if (!launch || !isa<GraphOp>(launch->getParentOp()))
    return {};
  auto kernel = kernels.lookup<KernelOp>(launch.getKernel());
  Value written = kernel.getOutputs()[cast<mlir::OpResult>(result).getResultNumber()];
  auto store = written.hasOneUse() ? dyn_cast<StoreOp>(*written.user_begin()) : nullptr;
  if (!store || !visitsOnce(kernel))
    return {};

  KernelStructure structure(kernel);
  if (structure.parts.size() != 1)
    return {};
  SmallVector<Operation *> formula = structure.slice(store.getValue());
  SmallVector<Value> factors;
  for (DotOp dot : kernel.getBody()->getOps<DotOp>())
    llvm::append_range(factors, dot->getOperands());
  SmallVector<Operation *> multiplied = structure.slice(factors);

  SmallVector<mlir::BlockArgument, 1> inputs;
  for (auto [tensor, buffer] : llvm::zip(launch.getInputs(), kernel.getBody()->getArguments())) {
    auto input = dyn_cast<mlir::BlockArgument>(tensor);
    auto load = buffer.hasOneUse() ? dyn_cast<LoadOp>(*buffer.user_begin()) : nullptr;
    if (input && load && llvm::count(launch.getInputs(), tensor) == 1 &&
        dtypeOf(input) == dtypeOf(result) && load.getOffset() == store.getOffset() &&
        typeOf(input).getNumElements() == typeOf(result).getNumElements() &&
        llvm::is_contained(formula, load) && !llvm::is_contained(multiplied, load))
      inputs.push_back(input);
  }
  return inputs;
}

Operation *lastReaderOf(Value input) {
  Operation *last = nullptr;
  for (Operation *user : input.getUsers()) {
    Operation *reader = isa<ReshapeOp>(user) ? lastReaderOf(user->getResult(0)) : user;
    if (reader && (!last || last->isBeforeInBlock(reader)))
      last = reader;
  }
  return last;
}

bool isCopy(KernelOp kernel) {
  return llvm::hasNItems(*kernel.getBody(), 2) && isa<LoadOp>(kernel.getBody()->front());
}

std::optional<WrittenRows> WrittenRows::of(LaunchOp launch, size_t axis) {
  auto kernel =
      mlir::SymbolTable::lookupNearestSymbolFrom<KernelOp>(launch, launch.getKernelAttr());
  auto updates = kernel.getOps<UpdateOp>();
  UpdateOp update = updates.empty() ? nullptr : *updates.begin();
  ArrayRef<Expr> shape = shapeOf(launch.getOutputs().front());
  Expr stride = stridesOf(shape)[axis];
  if (!update || axis == 0 || launch.getParameters() || update.getStrides() != ArrayRef(stride))
    return std::nullopt;
  auto load = update.getIndices().front().getDefiningOp<LoadOp>();
  if (!load || dtypeOf(load) != DType::I64)
    return std::nullopt;
  Value starts = stripReshapes(launch.getInputs()[positionOf(load.getBuffer())]);
  if (typeOf(starts).getNumElements() != shape.front())
    return std::nullopt;
  // The index is checked against the last row at which the run can start.
  return WrittenRows{starts, shape[axis] - update.getSizes().front() + 1};
}

Risks::Risks(GraphOp graph, mlir::SymbolTable &kernels) {
  llvm::DenseMap<mlir::Attribute, Operation *> firstOfGroup;
  for (Operation &step : graph.getBody()) {
    // Sizes from data are checked as they are found.
    bool isRisk = isa<ReadOp, LetOp, BranchOp, IterateOp>(step);
    mlir::Attribute group;
    step.walk([&](LaunchOp launch) {
      for (Operation *op : kernels.lookup<KernelOp>(launch.getKernel()).getFallibleOps()) {
        isRisk |= group || launch != &step;
        group = op->getDiscardableAttr(jointWrite);
        isRisk |= !group;
      }
    });
    if (isRisk || (group && firstOfGroup.try_emplace(group, &step).second)) {
      last = &step;
      joined.clear();
    }
    if (!isRisk && group && firstOfGroup.lookup(group) == last)
      joined.insert(&step);
  }
}

LaunchOp Risks::gateFor(LaunchOp writer) const {
  if (joined.contains(writer))
    return cast<LaunchOp>(last);
  return !last || last->isBeforeInBlock(writer) ? writer : nullptr;
}

} // namespace tw
