#include "codegen/gpu/GpuEmitter.h"

#include "runtime/Executable.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace tw::gpu {

namespace LLVM = mlir::LLVM; // NOLINT(readability-identifier-naming): its name in MLIR.

constexpr int64_t sharedAlignment = 16;

GpuEmitter::GpuEmitter(mlir::MLIRContext *context, const GpuTarget &target)
    : Emitter(context,
              {.splitsVectors = true,
               .convertsF16 = target.convertsF16(),
               .tableAddressSpace = target.language == GpuTarget::Ptx ? Global : OpenClConstant}),
      target(target) {}

void GpuEmitter::kernel(StringRef name, unsigned inputs, unsigned pointers, unsigned integers,
                        int64_t groupSize, llvm::function_ref<void()> body) {
  SmallVector<mlir::Type> types(pointers, LLVM::LLVMPointerType::get(builder.getContext(), Global));
  types.append(integers, builder.getI64Type());
  auto function = cast<LLVM::LLVMFuncOp>(declare(name, types));
  function.setConvergent(true);
  for (unsigned position : llvm::seq(pointers)) {
    function.setArgAttr(position, LLVM::LLVMDialect::getNoAliasAttrName(), builder.getUnitAttr());
    // PTX's loads of read-only memory may move ahead of the wait for the launch that writes it.
    if (position < inputs && !target.overlapsLaunches())
      function.setArgAttr(position, LLVM::LLVMDialect::getReadonlyAttrName(),
                          builder.getUnitAttr());
  }
  if (target.language == GpuTarget::Ptx) {
    function.setCConv(LLVM::CConv::PTX_Kernel);
    function.setPassthroughAttr(
        builder.getArrayAttr(builder.getStrArrayAttr({"nvvm.reqntid", std::to_string(groupSize)})));
  } else {
    function.setCConv(LLVM::CConv::SPIR_KERNEL);
    function.setReqdWorkGroupSize(ArrayRef<int32_t>{static_cast<int32_t>(groupSize), 1, 1});
  }
  current = function;
  threads = groupSize;
  define(function, body);
}

Operation *GpuEmitter::callBuiltin(StringRef name, mlir::Type result, ArrayRef<Val> arguments,
                                   Ptr address) {
  SmallVector<Value> operands;
  if (address)
    operands.push_back(address.value());
  llvm::append_range(operands, llvm::map_range(arguments, std::mem_fn(&Val::value)));
  auto types = llvm::to_vector(mlir::ValueRange(operands).getTypes());
  auto function = cast<LLVM::LLVMFuncOp>(declare(name, types, result));
  auto call = create<LLVM::CallOp>(function, operands);
  if (target.language != GpuTarget::Ptx) {
    function.setCConv(LLVM::CConv::SPIR_FUNC);
    function.setConvergent(true);
    call.setCConv(LLVM::CConv::SPIR_FUNC);
  }
  return call;
}

Val GpuEmitter::readId(StringRef ptx, StringRef openCl, int64_t limit) {
  if (target.language != GpuTarget::Ptx)
    return {*this, callBuiltin(openCl, builder.getI64Type(), constant(0, DType::U32))->getResult(0),
            DType::I64};
  auto call = cast<LLVM::CallOp>(callBuiltin(ptx, builder.getI32Type(), {}));
  auto range = LLVM::ConstantRangeAttr::get(builder.getContext(), 32, 0, limit);
  call.setResAttrsAttr(builder.getArrayAttr(builder.getDictionaryAttr(
      builder.getNamedAttr(LLVM::LLVMDialect::getRangeAttrName(), range))));
  return convert(Val(*this, call.getResult(), DType::U32), DType::I64);
}

Val GpuEmitter::threadId() {
  return readId("llvm.nvvm.read.ptx.sreg.tid.x", "_Z12get_local_idj", threads);
}

Val GpuEmitter::groupId() {
  return readId("llvm.nvvm.read.ptx.sreg.ctaid.x", "_Z12get_group_idj",
                std::numeric_limits<int32_t>::max());
}

Val GpuEmitter::groupCount() {
  return readId("llvm.nvvm.read.ptx.sreg.nctaid.x", "", std::numeric_limits<int32_t>::max());
}

void GpuEmitter::fitGroups(int64_t count) {
  auto function = cast<LLVM::LLVMFuncOp>(current);
  SmallVector<mlir::Attribute> attributes(function.getPassthroughAttr().getValue());
  attributes.push_back(builder.getStrArrayAttr({"nvvm.minctasm", std::to_string(count)}));
  function.setPassthroughAttr(builder.getArrayAttr(attributes));
}

Ptr GpuEmitter::addTensorMap() {
  constexpr int64_t mapAlignment = 64;
  auto function = cast<LLVM::LLVMFuncOp>(current);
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
  return pointerArgument(position, DType::U8);
}

Ptr GpuEmitter::dynamicShared() {
  constexpr StringRef name = "dynamic_shared";
  auto global = module->lookupSymbol<LLVM::GlobalOp>(name);
  if (!global) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(module->getBody());
    global = create<LLVM::GlobalOp>(LLVM::LLVMArrayType::get(builder.getI8Type(), 0),
                                    /*isConstant=*/false, LLVM::Linkage::External, name,
                                    mlir::Attribute(), dynamicAlignment, Shared);
  }
  return {*this, create<LLVM::AddressOfOp>(global), DType::U8};
}

void GpuEmitter::atStart(llvm::function_ref<void()> body) {
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(&current->getRegion(0).front());
  body();
}

Ptr GpuEmitter::sharedArray(DType dtype, int64_t count) {
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPoint(current);
  auto array = LLVM::LLVMArrayType::get(typeFor(dtype == DType::Bool ? DType::U8 : dtype, 1),
                                        std::max<int64_t>(count, 1));
  auto global = create<LLVM::GlobalOp>(array, /*isConstant=*/false, LLVM::Linkage::Internal,
                                       fmt::format("shared_{}", sharedArrays++), mlir::Attribute(),
                                       sharedAlignment, Shared);
  // The address stays valid outside the loop or branch that asked for it.
  builder.setInsertionPointToStart(&current->getRegion(0).front());
  return Ptr(*this, create<LLVM::AddressOfOp>(global), dtype).aligned(sharedAlignment);
}

void GpuEmitter::barrier() {
  constexpr int firstBarrier = 0;
  constexpr int localMemoryFence = 1;
  if (target.language == GpuTarget::Ptx)
    callBuiltin("llvm.nvvm.barrier.cta.sync.aligned.all", {}, constant(firstBarrier, DType::U32));
  else
    callBuiltin("_Z7barrierj", {}, constant(localMemoryFence, DType::U32));
}

Val GpuEmitter::exchange(Val value, int64_t distance) {
  if (distance == 0)
    return value;
  auto exchangeWord = [&](Val word) -> Val {
    Val wholeWarp = constant(-1, DType::U32);
    Val lastLane = constant(target.warpSize() - 1, DType::U32);
    Operation *call = callBuiltin(
        "llvm.nvvm.shfl.sync.bfly.i32", builder.getI32Type(),
        {wholeWarp, convert(word, DType::U32), constant(distance, DType::U32), lastLane});
    return {*this, call->getResult(0), DType::U32};
  };
  DType dtype = value.dtype();
  if (sizeOf(dtype) < 4)
    return convert(exchangeWord(value), dtype);
  if (sizeOf(dtype) == 4)
    return bitcast(exchangeWord(bitcast(value, DType::U32)), dtype);
  Val bits = bitcast(value, DType::U64);
  Val low = convert(exchangeWord(bits), DType::U64);
  return bitcast(convert(exchangeWord(bits >> 32), DType::U64) << 32 | low, dtype);
}

Val GpuEmitter::claim(Ptr word, Val value) {
  Val zero = constant(0, DType::I32);
  Val wanted = convert(value, DType::I32);
  if (target.language != GpuTarget::Ptx) {
    Operation *call =
        callBuiltin("_Z14atomic_cmpxchgPU3AS1Viii", builder.getI32Type(), {zero, wanted}, word);
    return eq(Val(*this, call->getResult(0), DType::I32), 0);
  }
  Value outcome = create<LLVM::AtomicCmpXchgOp>(word.value(), zero.value(), wanted.value(),
                                                LLVM::AtomicOrdering::monotonic,
                                                LLVM::AtomicOrdering::monotonic, "device");
  return {*this, create<LLVM::ExtractValueOp>(outcome, 1), DType::Bool};
}

} // namespace tw::gpu
