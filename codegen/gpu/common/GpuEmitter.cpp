#include "codegen/gpu/common/GpuEmitter.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace tw::gpu {

GpuEmitter::GpuEmitter(mlir::MLIRContext *context, const GpuTarget &target, Traits traits)
    : Emitter(context, {.splitsVectors = true,
                        .convertsF16 = target.convertsF16(),
                        .tableAddressSpace = traits.tables}),
      target(target), traits(traits) {}

void GpuEmitter::kernel(StringRef name, unsigned inputs, unsigned pointers, unsigned integers,
                        int64_t groupSize, llvm::function_ref<void()> body) {
  SmallVector<mlir::Type> types(pointers, LLVM::LLVMPointerType::get(builder.getContext(), Global));
  types.append(integers, builder.getI64Type());
  auto function = cast<LLVM::LLVMFuncOp>(declare(name, types));
  function.setConvergent(true);
  for (unsigned position : llvm::seq(pointers)) {
    function.setArgAttr(position, LLVM::LLVMDialect::getNoAliasAttrName(), builder.getUnitAttr());
    // Loads of read-only memory may move ahead of the wait for the launch that writes it.
    if (position < inputs && !target.overlapsLaunches())
      function.setArgAttr(position, LLVM::LLVMDialect::getReadonlyAttrName(),
                          builder.getUnitAttr());
  }
  current = function;
  markKernel(groupSize);
  define(function, body);
}

Operation *GpuEmitter::callBuiltin(StringRef name, mlir::Type result, ArrayRef<Value> arguments) {
  auto types = llvm::to_vector(mlir::ValueRange(arguments).getTypes());
  return create<LLVM::CallOp>(cast<LLVM::LLVMFuncOp>(declare(name, types, result)), arguments);
}

void GpuEmitter::atStart(llvm::function_ref<void()> body) {
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(&current->getRegion(0).front());
  body();
}

Ptr GpuEmitter::sharedArray(DType dtype, int64_t count, int64_t alignment) {
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPoint(current);
  auto array = LLVM::LLVMArrayType::get(typeFor(dtype == DType::Bool ? DType::U8 : dtype, 1),
                                        std::max<int64_t>(count, 1));
  auto global = create<LLVM::GlobalOp>(array, /*isConstant=*/false, LLVM::Linkage::Internal,
                                       fmt::format("shared_{}", sharedArrays++), mlir::Attribute(),
                                       alignment, Shared);
  // The address stays valid outside the loop or branch that asked for it.
  builder.setInsertionPointToStart(&current->getRegion(0).front());
  return Ptr(*this, create<LLVM::AddressOfOp>(global), dtype).aligned(alignment);
}

Val GpuEmitter::exchange(Val value, int64_t distance) {
  if (distance == 0)
    return value;
  auto exchanged = [&](Val word) { return exchangeWord(convert(word, DType::U32), distance); };
  DType dtype = value.dtype();
  if (sizeOf(dtype) < 4)
    return convert(exchanged(value), dtype);
  if (sizeOf(dtype) == 4)
    return bitcast(exchanged(bitcast(value, DType::U32)), dtype);
  Val bits = bitcast(value, DType::U64);
  Val low = convert(exchanged(bits), DType::U64);
  return bitcast(convert(exchanged(bits >> 32), DType::U64) << 32 | low, dtype);
}

} // namespace tw::gpu
