#include "codegen/gpu/cuda/LaunchResources.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

#include <numeric>

namespace tw::gpu {

Val readRegister(GpuEmitter &e, StringRef name, int64_t limit) {
  OpBuilder &builder = e.builder;
  auto call = cast<LLVM::CallOp>(
      e.callBuiltin(("llvm.nvvm.read.ptx.sreg." + name).str(), builder.getI32Type()));
  auto range = LLVM::ConstantRangeAttr::get(builder.getContext(), 32, 0, limit);
  call.setResAttrsAttr(builder.getArrayAttr(builder.getDictionaryAttr(
      builder.getNamedAttr(LLVM::LLVMDialect::getRangeAttrName(), range))));
  return convert(Val(e, call.getResult(), DType::U32), DType::I64);
}

Val groupCount(GpuEmitter &e) { return readRegister(e, "nctaid.x"); }

void fitGroups(GpuEmitter &e, int64_t count) {
  auto function = cast<LLVM::LLVMFuncOp>(e.currentKernel());
  SmallVector<mlir::Attribute> attributes(function.getPassthroughAttr().getValue());
  attributes.push_back(e.builder.getStrArrayAttr({"nvvm.minctasm", std::to_string(count)}));
  function.setPassthroughAttr(e.builder.getArrayAttr(attributes));
}

Ptr addTensorMap(ThreadGroup &group, KernelPlan::TensorMap map) {
  constexpr int64_t mapAlignment = 64;
  group.launch.tensorMaps.push_back(std::move(map));
  OpBuilder &builder = group.e.builder;
  auto function = cast<LLVM::LLVMFuncOp>(group.e.currentKernel());
  unsigned position = function.getNumArguments();
  mlir::Block &body = function.front();
  body.addArgument(LLVM::LLVMPointerType::get(builder.getContext()), function.getLoc());
  function.setFunctionType(LLVM::LLVMFunctionType::get(function.getFunctionType().getReturnType(),
                                                       llvm::to_vector(body.getArgumentTypes())));
  mlir::NamedAttrList attributes;
  attributes.set(LLVM::LLVMDialect::getByValAttrName(),
                 mlir::TypeAttr::get(
                     LLVM::LLVMArrayType::get(builder.getI8Type(), rt::TensorMap::encodedBytes)));
  attributes.set(LLVM::LLVMDialect::getAlignAttrName(), builder.getI64IntegerAttr(mapAlignment));
  SmallVector<mlir::Attribute> all(function.getArgAttrsAttr().getValue());
  all.push_back(attributes.getDictionary(builder.getContext()));
  function.setArgAttrsAttr(builder.getArrayAttr(all));
  return group.e.pointerArgument(position, DType::U8);
}

Ptr shareDynamic(ThreadGroup &group, DType dtype, int64_t count) {
  constexpr StringRef name = "dynamic_shared";
  constexpr int64_t alignment = 1024;
  GpuEmitter &e = group.e;
  auto global = e.kernels().lookupSymbol<LLVM::GlobalOp>(name);
  if (!global) {
    OpBuilder::InsertionGuard guard(e.builder);
    e.builder.setInsertionPointToStart(e.kernels().getBody());
    global = e.create<LLVM::GlobalOp>(LLVM::LLVMArrayType::get(e.builder.getI8Type(), 0),
                                      /*isConstant=*/false, LLVM::Linkage::External, name,
                                      mlir::Attribute(), alignment, Shared);
  }
  int64_t bytes = count * sizeOf(dtype);
  int64_t start = alignUp(group.launch.sharedBytes, std::gcd(bytes, alignment));
  group.launch.sharedBytes = start + bytes;
  return (Ptr(e, e.create<LLVM::AddressOfOp>(global), DType::U8) + start).as(dtype);
}

} // namespace tw::gpu
