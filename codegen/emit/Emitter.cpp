#include "codegen/emit/Emitter.h"

#include "passes/target/Target.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace tw::emit {

namespace arith = mlir::arith;
namespace scf = mlir::scf;

Emitter::Emitter(mlir::MLIRContext *context, Conventions conventions)
    : builder(context), conventions(conventions),
      module(ModuleOp::create(builder.getUnknownLoc())) {
  context->loadDialect<arith::ArithDialect, LLVM::LLVMDialect, scf::SCFDialect>();
}

mlir::Type Emitter::typeFor(DType dtype, int64_t lanes) {
  mlir::Type scalar = builder.getIntegerType(dtype == DType::Bool ? 1 : 8 * sizeOf(dtype));
  if (isFloat(dtype) && !isHalf(dtype))
    scalar = dtype == DType::F32 ? builder.getF32Type() : builder.getF64Type();
  return lanes == 1 ? scalar : mlir::VectorType::get({lanes}, scalar);
}

Operation *Emitter::declare(StringRef name, ArrayRef<mlir::Type> parameters, mlir::Type result) {
  if (Operation *existing = module->lookupSymbol(name))
    return existing;
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToEnd(module->getBody());
  if (!result)
    result = LLVM::LLVMVoidType::get(builder.getContext());
  auto function = create<LLVM::LLVMFuncOp>(name, LLVM::LLVMFunctionType::get(result, parameters));
  function.setNoUnwind(true);
  function.setDsoLocal(true);
  return function;
}

void Emitter::define(Operation *declaration, llvm::function_ref<void()> body) {
  OpBuilder::InsertionGuard guard(builder);
  entry = cast<LLVM::LLVMFuncOp>(declaration).addEntryBlock(builder);
  builder.setInsertionPointToStart(entry);
  body();
  create<LLVM::ReturnOp>(mlir::ValueRange());
}

void Emitter::function(StringRef name, ArrayRef<Parameter> parameters,
                       llvm::function_ref<void()> body) {
  mlir::Type pointer = LLVM::LLVMPointerType::get(builder.getContext());
  auto types = llvm::map_to_vector(parameters, [&](Parameter parameter) {
    return parameter == Parameter::Pointer ? pointer : builder.getI64Type();
  });
  define(declare(name, types), body);
}

void Emitter::callAt(Val address, Ptr argument) {
  mlir::Type pointer = LLVM::LLVMPointerType::get(builder.getContext());
  auto type = LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(builder.getContext()), pointer);
  Value function = create<LLVM::IntToPtrOp>(pointer, address.value());
  create<LLVM::CallOp>(type, mlir::ValueRange{function, argument.value()});
}

Ptr Emitter::pointerArgument(unsigned position, DType dtype) {
  return {*this, entry->getArgument(position), dtype};
}

Val Emitter::integerArgument(unsigned position) {
  return {*this, entry->getArgument(position), DType::I64};
}

void Emitter::call(StringRef name, ArrayRef<Value> arguments) {
  auto types = llvm::to_vector(mlir::ValueRange(arguments).getTypes());
  create<LLVM::CallOp>(cast<LLVM::LLVMFuncOp>(declare(name, types)), arguments);
}

static Val materialize(Emitter &emitter, ArrayRef<mlir::Attribute> elements, DType dtype,
                       int64_t lanes) {
  auto attribute = cast<mlir::TypedAttr>(elements.front());
  if (lanes > 1)
    attribute = mlir::DenseElementsAttr::get(cast<mlir::ShapedType>(emitter.typeFor(dtype, lanes)),
                                             elements);
  return {emitter, emitter.create<arith::ConstantOp>(attribute), dtype};
}

static mlir::Attribute numberAttr(mlir::Type type, const Operand &number) {
  if (isa<mlir::FloatType>(type))
    return mlir::FloatAttr::get(type,
                                number.isReal ? number.real : static_cast<double>(number.integer));
  int64_t integer = number.isReal ? static_cast<int64_t>(number.real) : number.integer;
  return mlir::IntegerAttr::get(type, llvm::APInt(64, integer).trunc(type.getIntOrFloatBitWidth()));
}

Val Emitter::constant(Operand value, DType dtype, int64_t lanes) {
  if (value.val)
    return broadcast(value.val, lanes);
  if (isHalf(dtype))
    return convert(constant(value, DType::F32, lanes), dtype);
  return materialize(*this, numberAttr(typeFor(dtype, 1), value), dtype, lanes);
}

Val Emitter::constantFromBytes(StringRef bytes, DType dtype) {
  if (isFloat(dtype))
    return constant(readElement<double>(dtype, bytes.data()), dtype);
  return constant(readElement<int64_t>(dtype, bytes.data()), dtype);
}

Val Emitter::laneNumbers(int64_t lanes, DType dtype) {
  auto numbers = llvm::map_to_vector(
      llvm::seq(lanes), [&](int64_t lane) { return numberAttr(typeFor(dtype, 1), lane); });
  return materialize(*this, numbers, dtype, lanes);
}

Ptr Emitter::table(StringRef name, StringRef bytes, DType dtype) {
  auto global = module->lookupSymbol<LLVM::GlobalOp>(name);
  if (!global) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(module->getBody());
    global = create<LLVM::GlobalOp>(LLVM::LLVMArrayType::get(builder.getI8Type(), bytes.size()),
                                    /*isConstant=*/true, LLVM::Linkage::Private, name,
                                    builder.getStringAttr(bytes), sizeOf(dtype),
                                    conventions.tableAddressSpace);
  }
  return {*this, create<LLVM::AddressOfOp>(global), dtype};
}

Ptr Emitter::stackArray(DType dtype, int64_t count) {
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(entry);
  // One array rather than `count` elements, which LLVM would not turn into registers.
  auto array =
      LLVM::LLVMArrayType::get(typeFor(dtype == DType::Bool ? DType::U8 : dtype, 1), count);
  // No vector of a large array then straddles two cache lines.
  bool isLarge = !conventions.splitsVectors && count * sizeOf(dtype) > 4 * cacheLineBytes;
  int64_t alignment = isLarge ? cacheLineBytes : sizeOf(dtype);
  Value slot = create<LLVM::AllocaOp>(LLVM::LLVMPointerType::get(builder.getContext()), array,
                                      constant(1).value(), alignment);
  return {*this, slot, dtype};
}

void Emitter::loop(Operand begin, Operand end, Operand step, llvm::function_ref<void(Val)> body) {
  auto loop =
      create<scf::ForOp>(constant(begin).value(), constant(end).value(), constant(step).value());
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPoint(loop.getBody()->getTerminator());
  body(Val(*this, loop.getInductionVar(), DType::I64));
}

void Emitter::loopWhile(llvm::function_ref<Val()> condition, llvm::function_ref<void()> body) {
  auto loop = create<scf::WhileOp>(mlir::TypeRange(), mlir::ValueRange());
  OpBuilder::InsertionGuard guard(builder);
  builder.createBlock(&loop.getBefore());
  create<scf::ConditionOp>(condition().value(), mlir::ValueRange());
  builder.createBlock(&loop.getAfter());
  body();
  create<scf::YieldOp>();
}

void Emitter::when(Val condition, llvm::function_ref<void()> then,
                   llvm::function_ref<void()> otherwise) {
  auto branch = create<scf::IfOp>(condition.value(), static_cast<bool>(otherwise));
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPoint(branch.thenYield());
  then();
  if (!otherwise)
    return;
  builder.setInsertionPoint(branch.elseYield());
  otherwise();
}

void Emitter::keepOrder() {
  create<LLVM::InlineAsmOp>(mlir::TypeRange(), mlir::ValueRange(), "", "",
                            /*has_side_effects=*/true, /*is_align_stack=*/false,
                            LLVM::tailcallkind::TailCallKind::None, nullptr, nullptr);
}

} // namespace tw::emit
