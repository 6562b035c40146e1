#include "ir/analysis/Storages.h"

namespace tw {

/// Null if `value` has memory of its own.
static Value sharedWith(Value value) {
  if (auto argument = dyn_cast<mlir::BlockArgument>(value)) {
    Operation *owner = argument.getOwner()->getParentOp();
    unsigned number = argument.getArgNumber();
    if (isa<IterateOp>(owner) && number < owner->getNumResults())
      return owner->getResult(number);
    return isa<ControlOp>(owner) ? owner->getOperand(number) : nullptr;
  }
  Operation *op = value.getDefiningOp();
  unsigned number = cast<mlir::OpResult>(value).getResultNumber();
  if (auto launch = dyn_cast<LaunchOp>(op))
    return number == 0 ? launch.getTarget() : nullptr;
  return isa<ReshapeOp, ExtendOp, LoopOp>(op) ? op->getOperand(number) : nullptr;
}

Value Storages::of(Value value) {
  SmallVector<Value> path;
  while (Value earlier = sharedWith(value)) {
    path.push_back(value);
    value = known.lookup_or(value, earlier);
  }
  for (Value each : path)
    known[each] = value;
  return value;
}

SmallVector<std::pair<Value, Value>> Storages::swapsOf(LoopOp loop) {
  SmallVector<std::pair<Value, Value>> swaps;
  for (auto [current, next] : llvm::zip_equal(loop.getCarried(), loop.getYield().getValues()))
    if (typeOf(current).getNumElements() != 0 && of(current) != of(next))
      swaps.emplace_back(of(current), of(next));
  return swaps;
}

} // namespace tw
