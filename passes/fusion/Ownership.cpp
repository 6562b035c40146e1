#include "passes/fusion/Ownership.h"

#include "ir/dialect/Loops.h"
#include "ir/dialect/Steps.h"
#include "passes/pipeline/Passes.h"

namespace tw::fusion {

/// The operands whose memory `op` writes.
static llvm::MutableArrayRef<mlir::OpOperand> overwrittenBy(Operation *op) {
  if (auto launch = dyn_cast<LaunchOp>(op))
    return op->getOpOperands().drop_front(launch.getInputs().size());
  auto control = dyn_cast<ControlOp>(op);
  unsigned updated = isa<ScatterOp, ExtendOp>(op) ? 1 : 0;
  return op->getOpOperands().take_front(control ? control.getNumCarried() : updated);
}

/// True if all that a step does with a carried value is to update it for the next.
static bool staysInPlace(mlir::BlockArgument argument) {
  auto loop = dyn_cast<ControlOp>(argument.getOwner()->getParentOp());
  if (!loop || argument.getArgNumber() >= loop.getNumCarried())
    return false;
  Value next = argument.getOwner()->back().getOperand(argument.getArgNumber());
  for (Value value = argument; value.hasOneUse();) {
    if (value == next)
      return value != argument;
    Operation *user = *value.user_begin();
    if (isa<ControlOp>(user) || overwrittenBy(user).empty() ||
        overwrittenBy(user).front().get() != value)
      break;
    value = user->getResult(0);
  }
  return false;
}

/// True if `value` will be written once each time that its body runs, to memory of its own.
static bool isWritten(Value value) {
  if (auto loop = value.getDefiningOp<LoopOp>())
    return staysInPlace(loop.getCarried()[cast<mlir::OpResult>(value).getResultNumber()]);
  return value.getDefiningOp() && !value.getDefiningOp<ReshapeOp>() && !isConstant(value);
}

/// True if `value` is first written after `step`, which may be null.
static bool isWrittenAfter(Value value, Operation *step) {
  for (Operation *op = value.getDefiningOp(); step; op = value.getDefiningOp()) {
    if (!op || !step->isBeforeInBlock(op))
      return false;
    unsigned number = cast<mlir::OpResult>(value).getResultNumber();
    if (number >= overwrittenBy(op).size())
      break;
    value = stripReshapes(overwrittenBy(op)[number].get());
  }
  return true;
}

static void copy(mlir::OpOperand &use) {
  Value value = use.get();
  OpBuilder builder(use.getOwner());
  if (typeOf(value).getNumElements() != 0)
    use.set(BroadcastOp::create(builder, stripReshapes(value).getLoc(), value.getType(), value));
}

void copySharedValues(mlir::Block &body) {
  Operation *lastStep = nullptr;
  for (Operation &op : body) {
    for (mlir::OpOperand &use : overwrittenBy(&op)) {
      auto argument = dyn_cast<mlir::BlockArgument>(use.get());
      if (argument ? !staysInPlace(argument) : !isWritten(use.get()) || !use.get().hasOneUse())
        copy(use);
    }
    if (isa<StepOp>(op))
      lastStep = &op;
  }
  // The outputs have no memory until all sizes are known.
  if (!givesOutputs(body) || tailBranchOf(body))
    lastStep = nullptr;
  llvm::DenseSet<Value> seen;
  for (mlir::OpOperand &use : body.back().getOpOperands())
    if (Value source = stripReshapes(use.get());
        !seen.insert(source).second || !isWritten(source) || !isWrittenAfter(source, lastStep))
      copy(use);
}

} // namespace tw::fusion
