// What kernels and their launches must satisfy.

#include "ir/Dialect.h"
#include "ir/KernelStructure.h"

using mlir::success;

namespace tw {

//===------------------------------------------------------------------------------------------===//
// Kernels
//===------------------------------------------------------------------------------------------===//

static LogicalResult verifyOver(Operation *op, ArrayRef<int64_t> over) {
  auto count = std::ssize(cast<KernelOp>(op->getParentOp()).getExtents());
  int64_t previous = -1;
  for (int64_t index : over) {
    if (index <= previous || index >= count)
      return op->emitOpError() << "needs ascending indices below " << count;
    previous = index;
  }
  return success();
}

LogicalResult FoldOp::verify() {
  if (!isReduction(getFn()) || !isDefinedOn(getFn(), getType().getDtype()))
    return emitOpError() << "cannot reduce " << getType().str() << " with " << stringifyFn(getFn());
  return verifyOver(*this, getOver());
}

LogicalResult DotOp::verify() {
  if (getType().getDtype() == DType::Bool)
    return emitOpError() << "needs numbers";
  return verifyOver(*this, getOver());
}

LogicalResult SoftmaxOp::verify() {
  if (!isFloat(getType().getDtype()))
    return emitOpError() << "needs floats";
  return verifyOver(*this, getOver());
}

LogicalResult LookupOp::verify() {
  if (getIndices().empty() || getSizes().size() != getIndices().size() ||
      getStrides().size() != getIndices().size())
    return emitOpError() << "needs a size and a stride for each index";
  if (llvm::any_of(getIndices(), [](Value index) { return dtypeOf(index) != DType::I64; }))
    return emitOpError() << "needs i64 indices";
  if (llvm::any_of(llvm::concat<const Expr>(getSizes(), getStrides()),
                   [](const Expr &expr) { return !expr.indices().empty(); }))
    return emitOpError() << "cannot use an index in a size or a stride";
  return success();
}

SmallVector<Operation *> KernelOp::getFallibleOps() {
  SmallVector<Operation *> ops;
  for (Operation &op : *getBody()) {
    auto map = dyn_cast<MapOp>(op);
    if (isa<LookupOp>(op) || (map && map.canFail()))
      ops.push_back(&op);
  }
  return ops;
}

LogicalResult KernelOp::verifyRegions() {
  if (getExtents().size() >= IndexSet::capacity)
    return emitOpError() << "must have fewer than " << IndexSet::capacity << " indices";
  if (getNumInputs() > getBody()->getNumArguments() ||
      !llvm::all_of(getBody()->getArgumentTypes(), llvm::IsaPred<BufferType>))
    return emitOpError() << "takes only buffers";
  for (Operation &op : *getBody()) {
    bool isShared = isa<ConstantOp, IotaOp, MapOp>(op) && shapeOf(op.getResult(0)).empty();
    if (!isShared && !reduces(&op) && !isa<LoadOp, LookupOp, StoreOp>(op))
      return op.emitOpError() << "cannot stand in a kernel, whose values are scalars";
  }
  for (mlir::BlockArgument buffer : getBody()->getArguments()) {
    bool isOutput = buffer.getArgNumber() >= getNumInputs();
    for (Operation *user : buffer.getUsers())
      if (isa<StoreOp>(user) != isOutput)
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
    IndexSet used = store ? store.getOffset().indices() : structure.indicesOf(op.getResult(0));
    if (!store && op.use_empty())
      return op.emitOpError() << "is never used";
    if (!declared.includes(used))
      return op.emitOpError() << "uses d" << used.list().back() << ", which has no extent";
    if (store && !used.includes(structure.indicesOf(store.getValue())))
      return op.emitOpError() << "stores a value that varies with an index not in its offset";
  }
  return verifySchedule(structure);
}

//===------------------------------------------------------------------------------------------===//
// Launches
//===------------------------------------------------------------------------------------------===//

LogicalResult LaunchOp::verifySymbolUses(mlir::SymbolTableCollection &symbols) {
  auto kernel = symbols.lookupNearestSymbolFrom<KernelOp>(*this, getKernelAttr());
  if (!kernel)
    return emitOpError() << "names no kernel";
  if (getInputs().size() != kernel.getInputs().size() ||
      getOutputs().size() != kernel.getOutputs().size())
    return emitOpError() << "needs " << kernel.getInputs().size() << " inputs and "
                         << kernel.getOutputs().size() << " results";
  SmallVector<Value> tensors(getInputs());
  llvm::append_range(tensors, getOutputs());
  for (auto [tensor, buffer] : llvm::zip_equal(tensors, kernel.getBody()->getArguments()))
    if (dtypeOf(tensor) != cast<BufferType>(buffer.getType()).getDtype())
      return emitOpError() << "passes " << typeOf(tensor).str() << " as " << buffer.getType();
  if (getBlame() && getBlameAttr().size() != kernel.getFallibleOps().size())
    return emitOpError() << "needs a node to blame for each op of its kernel that can fail";
  if (getSlots() && getSlotsAttr().size() != getNumResults())
    return emitOpError() << "needs a slot for each result";
  return success();
}

} // namespace tw
