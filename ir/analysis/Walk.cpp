#include "ir/analysis/Walk.h"

#include "ir/dialect/ScatterMarks.h"

#include "llvm/ADT/TypeSwitch.h"

namespace tw {

std::optional<Walk> Walk::match(const KernelStructure &structure) {
  mlir::Block &body = *KernelOp(structure.kernel).getBody();
  auto found = llvm::find_if(body, [](Operation &op) { return walks(&op); });
  if (found == body.end())
    return std::nullopt;
  Walk walk{&*found};
  llvm::TypeSwitch<Operation *>(walk.op)
      .Case<UpdateOp, PrefixOp>(
          [&](auto op) { walk.over = walk.stored = IndexSet::ofAll(op.getOver()); })
      .Case<OrderOp, SpectrumOp>([&](auto op) {
        walk.over = IndexSet::ofAll(op.getOver());
        walk.stored = IndexSet::ofAll(op.getPlaces());
      });
  llvm::append_range(walk.stores, body.getOps<StoreOp>());
  if (auto update = dyn_cast<UpdateOp>(walk.op))
    walk.rows = update.getOffset().indices() - walk.stored;
  else if (!structure.parts.empty())
    walk.rows = structure.parts.front().indices - walk.stored;
  return walk;
}

std::optional<unsigned> Walk::laneIndex(const KernelStructure &structure) const {
  if (isa<OrderOp>(op))
    return std::nullopt;
  IndexSet candidates = rows;
  auto update = dyn_cast<UpdateOp>(op);
  if (update)
    for (Value index : update.getIndices())
      candidates = candidates - structure.indicesOf(index);
  Expr offset = update ? update.getOffset() : StoreOp(stores.front()).getOffset();
  std::optional<unsigned> index = innermostIndex(offset, candidates);
  return index && offset.strideOf(*index) == 1 ? index : std::nullopt;
}

bool Walk::isUnordered() const {
  auto update = dyn_cast<UpdateOp>(op);
  return update && !update.getFn() && op->hasAttr(unorderedWrite);
}

static LogicalResult verifyUpdate(UpdateOp op, const Walk &walk, const KernelStructure &structure) {
  KernelOp kernel = structure.kernel;
  if (op.getBuffer() != kernel.getOutputs().front() || !op.getBuffer().hasOneUse())
    return op.emitOpError() << "must write the first output, and alone";
  if (op.getOffset().indices() != walk.rows)
    return op.emitOpError() << "cannot walk an index of its offset";
  for (Value operand : op->getOperands())
    if (!(walk.rows | walk.over).includes(structure.indicesOf(operand)))
      return op.emitOpError() << "varies with an index that it neither walks nor has in its offset";
  return mlir::success();
}

LogicalResult verifyWalk(const KernelStructure &structure) {
  KernelOp kernel = structure.kernel;
  std::optional<Walk> walk = Walk::match(structure);
  if (!walk)
    return mlir::success();
  for (Operation &op : *kernel.getBody())
    if (&op != walk->op && (walks(&op) || reduces(&op)))
      return op.emitOpError() << "cannot share a kernel with " << walk->op->getName();
  for (StoreOp store : walk->stores)
    if (store.getOffset().indices() != (walk->rows | walk->stored))
      return store.emitOpError() << "must store once at each step of " << walk->op->getName();
  if (auto update = dyn_cast<UpdateOp>(walk->op))
    return verifyUpdate(update, *walk, structure);
  if (isa<OrderOp, SpectrumOp>(walk->op) &&
      (!((walk->rows | walk->stored) & walk->over).empty() ||
       !(structure.indicesOf(walk->op->getOperand(0)) & walk->stored).empty()))
    return walk->op->emitOpError() << "needs different indices for its keys and for its places";
  return mlir::success();
}

} // namespace tw
