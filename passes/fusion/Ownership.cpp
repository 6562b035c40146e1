#include "passes/fusion/Ownership.h"

#include "ir/dialect/Loops.h"
#include "passes/pipeline/Passes.h"

namespace tw::fusion {

/// The operands whose memory `op` writes.
static llvm::MutableArrayRef<mlir::OpOperand> overwrittenBy(Operation *op) {
  if (auto launch = dyn_cast<LaunchOp>(op))
    return op->getOpOperands().drop_front(launch.getInputs().size());
  return op->getOpOperands().take_front(isa<ScatterOp, LoopOp>(op) ? op->getNumResults() : 0);
}

/// True if all that a step does with a carried value is to update it for the next.
static bool staysInPlace(mlir::BlockArgument argument) {
  auto loop = dyn_cast<LoopOp>(argument.getOwner()->getParentOp());
  if (!loop || argument.getArgNumber() >= loop.getNumResults() || !argument.hasOneUse())
    return false;
  Value next = loop.getYield().getOperand(argument.getArgNumber());
  Operation *user = *argument.user_begin();
  return !isa<YieldOp>(user) && !overwrittenBy(user).empty() &&
         overwrittenBy(user).front().get() == argument && next == user->getResult(0) &&
         next.hasOneUse();
}

/// True if `value` will be written once a call, to memory of its own.
static bool isWritten(Value value) {
  if (auto loop = value.getDefiningOp<LoopOp>())
    return staysInPlace(loop.getCarried()[cast<mlir::OpResult>(value).getResultNumber()]);
  return value.getDefiningOp() && !value.getDefiningOp<ReshapeOp>() && !isConstant(value);
}

static void copy(mlir::OpOperand &use) {
  Value value = use.get();
  OpBuilder builder(use.getOwner());
  if (typeOf(value).getNumElements() != 0)
    use.set(BroadcastOp::create(builder, stripReshapes(value).getLoc(), value.getType(), value));
}

void copySharedValues(mlir::Block &body) {
  for (Operation &op : body)
    for (mlir::OpOperand &use : overwrittenBy(&op)) {
      auto argument = dyn_cast<mlir::BlockArgument>(use.get());
      if (argument ? !staysInPlace(argument) : !isWritten(use.get()) || !use.get().hasOneUse())
        copy(use);
    }
  llvm::DenseSet<Value> seen;
  for (mlir::OpOperand &use : body.back().getOpOperands())
    if (Value source = stripReshapes(use.get()); !seen.insert(source).second || !isWritten(source))
      copy(use);
}

} // namespace tw::fusion
