// The verifier of a kernel's body. It lives here because most of its rules are about structure.

#include "ir/analysis/KernelStructure.h"
#include "ir/analysis/Walk.h"

using mlir::success;

namespace tw {

LogicalResult KernelOp::verifyRegions() {
  if (getExtents().size() >= IndexSet::capacity)
    return emitOpError() << "must have fewer than " << IndexSet::capacity << " indices";
  if (getNumInputs() > getBody()->getNumArguments() ||
      !llvm::all_of(getBody()->getArgumentTypes(), llvm::IsaPred<BufferType>))
    return emitOpError() << "takes only buffers";
  for (Operation &op : *getBody()) {
    bool isShared = isa<ConstantOp, IotaOp, MapOp, ApplyOp>(op) && shapeOf(op.getResult(0)).empty();
    if (!isShared && !reduces(&op) && !walks(&op) && !isa<LoadOp, FieldOp, LookupOp, StoreOp>(op))
      return op.emitOpError() << "cannot stand in a kernel, whose values are scalars";
  }
  for (mlir::BlockArgument buffer : getBody()->getArguments()) {
    bool isOutput = buffer.getArgNumber() >= getNumInputs();
    for (Operation *user : buffer.getUsers())
      if (isa<StoreOp, UpdateOp>(user) != isOutput)
        return user->emitOpError() << (isOutput ? "reads an output" : "writes an input");
    if (isOutput && buffer.use_empty())
      return emitOpError() << "never writes one of its outputs";
  }
  if (getOutputs().empty())
    return emitOpError() << "needs an output";

  KernelStructure structure(*this);
  IndexSet declared = IndexSet::ofAll(llvm::seq(getExtents().size()));
  for (Operation &op : *getBody()) {
    auto store = dyn_cast<StoreOp>(op);
    bool writes = op.getNumResults() == 0;
    IndexSet used =
        writes ? indexMapOf(&op).value_or(0).indices() : structure.indicesOf(op.getResult(0));
    if (!writes && op.use_empty())
      return op.emitOpError() << "is never used";
    if (!declared.includes(used))
      return op.emitOpError() << "uses d" << used.list().back() << ", which has no extent";
    if (store && !used.includes(structure.indicesOf(store.getValue())))
      return op.emitOpError() << "stores a value that varies with an index not in its offset";
  }
  return success(succeeded(verifyWalk(structure)) && succeeded(verifySchedule(structure)));
}

} // namespace tw
