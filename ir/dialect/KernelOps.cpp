// What a kernel's ops and its launches must satisfy. ir/analysis/VerifyKernel.cpp checks its body.

#include "ir/dialect/Dialect.h"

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

static LogicalResult verifyFold(Operation *op, Fn fn, DType dtype) {
  if (!isReduction(fn) || !isDefinedOn(fn, dtype))
    return op->emitOpError() << "cannot reduce " << nameOf(dtype) << " with " << stringifyFn(fn);
  return success();
}

LogicalResult FieldOp::verify() {
  if (!isByte(dtypeOf(*this)) || getBits() < 1 || getBits() >= CHAR_BIT)
    return emitOpError() << "reads an integer of 1 to 7 bits from u8 or i8";
  return success();
}

LogicalResult StoreOp::verify() {
  if (getRange() && (dtypeOf(getValue()) != DType::F32 || !getRange().hasOneUse()))
    return emitOpError() << "finds the range only of f32, and needs an output of its own for it";
  return success();
}

LogicalResult FoldOp::verify() {
  return success(succeeded(verifyFold(*this, getFn(), getType().getDtype())) &&
                 succeeded(verifyOver(*this, getOver())));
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

template <typename Op>
static LogicalResult verifyIndices(Op op) {
  if (op.getIndices().empty() || op.getSizes().size() != op.getIndices().size() ||
      op.getStrides().size() != op.getIndices().size())
    return op.emitOpError() << "needs a size and a stride for each index";
  if (llvm::any_of(op.getIndices(), [](Value index) { return dtypeOf(index) != DType::I64; }))
    return op.emitOpError() << "needs i64 indices";
  if (llvm::any_of(llvm::concat<const Expr>(op.getSizes(), op.getStrides()),
                   [](const Expr &expr) { return !expr.indices().empty(); }))
    return op.emitOpError() << "cannot use an index in a size or a stride";
  return success();
}

LogicalResult LookupOp::verify() { return verifyIndices(*this); }

LogicalResult UpdateOp::verify() {
  if (std::optional<Fn> fn = getFn(); fn && failed(verifyFold(*this, *fn, dtypeOf(getValue()))))
    return mlir::failure();
  return success(succeeded(verifyIndices(*this)) && succeeded(verifyOver(*this, getOver())));
}

LogicalResult PrefixOp::verify() {
  return success(succeeded(verifyFold(*this, getFn(), getType().getDtype())) &&
                 succeeded(verifyOver(*this, getOver())));
}

LogicalResult OrderOp::verify() {
  if (getType().getDtype() != DType::I64)
    return emitOpError() << "gives i64, not " << getType().str();
  return success(succeeded(verifyOver(*this, getOver())) &&
                 succeeded(verifyOver(*this, getPlaces())));
}

LogicalResult SpectrumOp::verify() {
  if (getType().getDtype() != DType::F32 && getType().getDtype() != DType::F64)
    return emitOpError() << "needs f32 or f64, not " << getType().str();
  if (getOver().size() > 1 || getPlaces().size() > 1)
    return emitOpError() << "runs along one index at most";
  return success(succeeded(verifyOver(*this, getOver())) &&
                 succeeded(verifyOver(*this, getPlaces())));
}

SmallVector<Operation *> KernelOp::getFallibleOps() {
  SmallVector<Operation *> ops;
  getBody()->walk([&](Operation *op) {
    auto map = dyn_cast<MapOp>(op);
    if (isa<LookupOp, UpdateOp>(op) || (map && map.canFail()))
      ops.push_back(op);
  });
  return ops;
}

//===------------------------------------------------------------------------------------------===//
// Launches
//===------------------------------------------------------------------------------------------===//

SmallVector<StringRef> LaunchOp::getParameterNames() {
  if (!getParametersAttr())
    return {};
  return llvm::to_vector(getParametersAttr().getAsValueRange<mlir::StringAttr>());
}

LogicalResult LaunchOp::verifySymbolUses(mlir::SymbolTableCollection &symbols) {
  if (getParameterNames().size() != getParameterValues().size())
    return emitOpError() << "needs a value for each of its parameters";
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
  if (kernel.getBody()->getOps<UpdateOp>().empty() == static_cast<bool>(getTarget()) ||
      (getTarget() && getTarget().getType() != getResultTypes().front()))
    return emitOpError() << "needs a tensor to go `into` if, and only if, its kernel updates one";
  if (getBlame() && getBlameAttr().size() != kernel.getFallibleOps().size())
    return emitOpError() << "needs a node to blame for each op of its kernel that can fail";
  if (getSlots() && getSlotsAttr().size() != getNumResults())
    return emitOpError() << "needs a slot for each result";
  return success();
}

} // namespace tw
