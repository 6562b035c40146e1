#include "passes/tiling/FragileSums.h"

#include "ir/Loops.h"

namespace tw::tiling {
namespace {

/// True if `value` is `source`, or is made from it by a few maps.
bool follows(Value value, Value source, int steps = 4) {
  auto map = value.getDefiningOp<MapOp>();
  return value == source || (map && steps > 0 && llvm::any_of(map.getInputs(), [&](Value input) {
                               return follows(input, source, steps - 1);
                             }));
}

/// True of a comparison that only chooses between two formulas of `operand`, as in LeakyRelu.
bool joinsPieces(MapOp comparison, Value operand) {
  return llvm::all_of(comparison->getUsers(), [&](Operation *user) {
    auto select = dyn_cast<MapOp>(user);
    return select && select.getFn() == Fn::Select && follows(select.getInputs()[1], operand) &&
           follows(select.getInputs()[2], operand);
  });
}

/// Whether a tiny error in `operand` can change the result of `op` by much.
bool magnifies(Operation *op, Value operand) {
  auto map = dyn_cast<MapOp>(op);
  if (!map)
    return !isa<LoadOp, StoreOp, FoldOp, DotOp, SoftmaxOp, PrefixOp, UpdateOp, LookupOp>(op);
  if (isComparison(map.getFn()))
    return !joinsPieces(map, operand);
  return (map.getFn() == Fn::Cast && !isFloat(dtypeOf(map))) ||
         llvm::is_contained({Fn::Floor, Fn::Ceil, Fn::Round, Fn::Mod, Fn::Rem, Fn::Bitcast,
                             Fn::Sqrt, Fn::Log, Fn::Pow},
                            map.getFn());
}

/// A further sum has errors of its own, so the search ends there.
bool passesOn(Operation *op) {
  auto fold = dyn_cast<FoldOp>(op);
  return fold ? fold.getFn() != Fn::Add : !isa<DotOp, SoftmaxOp>(op);
}

/// Adds the launch's fragile inputs to `tensors`, and returns whether its own product is fragile.
bool visit(LaunchOp launch, KernelOp kernel, llvm::DenseSet<Value> &tensors) {
  llvm::DenseSet<Value> fragile;
  for (auto [buffer, result] : llvm::zip_equal(kernel.getOutputs(), launch.getOutputs()))
    if (tensors.contains(result))
      fragile.insert(buffer);
  bool hasFragileSum = false;
  for (Operation &op : llvm::reverse(*kernel.getBody())) {
    // A store's result is its buffer.
    auto isBuffer = [](Value operand) { return isa<BufferType>(operand.getType()); };
    bool reaches = fragile.contains(
        op.getNumResults() > 0 ? op.getResult(0) : *llvm::find_if(op.getOperands(), isBuffer));
    hasFragileSum |= reaches && isa<DotOp>(op);
    for (Value operand : op.getOperands())
      if ((reaches && passesOn(&op)) || magnifies(&op, operand))
        fragile.insert(operand);
  }
  for (auto [buffer, input] : llvm::zip_equal(kernel.getInputs(), launch.getInputs()))
    if (fragile.contains(buffer))
      tensors.insert(stripReshapes(input));
  return hasFragileSum;
}

} // namespace

llvm::DenseSet<Operation *> findFragileSums(ModuleOp module) {
  mlir::SymbolTable symbols(module);
  llvm::DenseSet<Operation *> kernels;
  for (mlir::Block *body : bodiesOf(module)) {
    llvm::DenseSet<Value> tensors;
    for (Operation &op : llvm::reverse(*body)) {
      if (auto launch = dyn_cast<LaunchOp>(op)) {
        auto kernel = symbols.lookup<KernelOp>(launch.getKernel());
        if (visit(launch, kernel, tensors))
          kernels.insert(kernel);
      } else if (isa<LoopOp>(op) || (&op == &body->back() && !isa<GraphOp>(op.getParentOp()))) {
        // What enters or leaves a loop is not followed.
        tensors.insert_range(llvm::map_range(op.getOperands(), stripReshapes));
      }
    }
  }
  return kernels;
}

} // namespace tw::tiling
