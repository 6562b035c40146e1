#include "codegen/gpu/opencl/OpenClSubset.h"

#include "codegen/gpu/opencl/IntelDisguises.h"
#include "ir/support/Error.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/ReplaceConstant.h"
#include "llvm/Support/ScopedPrinter.h"

namespace tw::gpu {
namespace {

using llvm::Instruction;

bool isNumber(const llvm::Type *type) {
  return type->isFloatTy() || type->isDoubleTy() ||
         (type->isIntegerTy() &&
          llvm::is_contained({8U, 16U, 32U, 64U}, type->getIntegerBitWidth()));
}

bool isScalar(const llvm::Type *type) { return isNumber(type) || type->isIntegerTy(1); }

bool isStorable(const llvm::Type *type) {
  if (const auto *vector = dyn_cast<llvm::FixedVectorType>(type))
    return isNumber(vector->getElementType()) &&
           llvm::is_contained({2U, 4U, 8U}, vector->getNumElements());
  return isNumber(type);
}

bool isAccess(llvm::Type *type, llvm::Align alignment) {
  return isStorable(type) && 8 * alignment.value() >= type->getPrimitiveSizeInBits();
}

bool isCallInSubset(const llvm::CallInst &call) {
  switch (call.getIntrinsicID()) {
  case llvm::Intrinsic::ceil:
  case llvm::Intrinsic::fabs:
  case llvm::Intrinsic::floor:
  case llvm::Intrinsic::fma:
  case llvm::Intrinsic::roundeven:
  case llvm::Intrinsic::sqrt:
    return isNumber(call.getType());
  default: // Only `GpuEmitter`'s built-in functions have this convention.
    return call.getCallingConv() == llvm::CallingConv::SPIR_FUNC;
  }
}

bool isInSubset(const Instruction &instruction) {
  if (llvm::any_of(instruction.operand_values(), llvm::IsaPred<llvm::ConstantExpr>))
    return false;
  llvm::Type *type = instruction.getType();
  auto operandType = [&](unsigned position) { return instruction.getOperand(position)->getType(); };
  switch (instruction.getOpcode()) {
  case Instruction::Br:
  case Instruction::Ret:
    return true;
  case Instruction::And:
  case Instruction::Or:
  case Instruction::Xor:
  case Instruction::PHI:
  case Instruction::Select:
    return isScalar(type);
  case Instruction::ZExt:
  case Instruction::UIToFP:
    return isNumber(type) && isScalar(operandType(0));
  case Instruction::ICmp:
    return isNumber(operandType(0));
  case Instruction::FCmp:
    return isNumber(operandType(0)) &&
           llvm::is_contained({llvm::CmpInst::FCMP_OEQ, llvm::CmpInst::FCMP_UNE,
                               llvm::CmpInst::FCMP_OLT, llvm::CmpInst::FCMP_OLE},
                              cast<llvm::FCmpInst>(instruction).getPredicate());
  case Instruction::ExtractElement:
    return isStorable(operandType(0)) && isa<llvm::ConstantInt>(instruction.getOperand(1));
  case Instruction::InsertElement:
    return isStorable(type) && isa<llvm::ConstantInt>(instruction.getOperand(2));
  case Instruction::Alloca: {
    const auto &slot = cast<llvm::AllocaInst>(instruction);
    llvm::Type *array = slot.getAllocatedType();
    return !slot.isArrayAllocation() && array->isArrayTy() &&
           isNumber(array->getArrayElementType());
  }
  case Instruction::GetElementPtr:
    return type->isPointerTy() && instruction.getNumOperands() == 2 && isNumber(operandType(1)) &&
           isNumber(cast<llvm::GetElementPtrInst>(instruction).getSourceElementType());
  case Instruction::Load:
    return isAccess(type, cast<llvm::LoadInst>(instruction).getAlign());
  case Instruction::Store:
    return isAccess(operandType(0), cast<llvm::StoreInst>(instruction).getAlign());
  case Instruction::Call:
    return isCallInSubset(cast<llvm::CallInst>(instruction));
  case Instruction::FRem:
    return false;
  default:
    return isa<llvm::UnaryOperator, llvm::BinaryOperator, llvm::CastInst>(instruction) &&
           isNumber(type) && isNumber(operandType(0));
  }
}

void rewrite(Instruction &instruction) {
  // OpenCL's `mad` may be of any accuracy.
  if (auto *call = dyn_cast<llvm::IntrinsicInst>(&instruction);
      call && call->getIntrinsicID() == llvm::Intrinsic::fmuladd)
    call->setCalledFunction(llvm::Intrinsic::getOrInsertDeclaration(
        call->getModule(), llvm::Intrinsic::fma, call->getType()));

  // SPIR-V's booleans have no order.
  if (auto *compare = dyn_cast<llvm::ICmpInst>(&instruction);
      compare && compare->getOperand(0)->getType()->isIntegerTy(1)) {
    llvm::IRBuilder<> builder(compare);
    for (llvm::Use &operand : compare->operands())
      operand = builder.CreateIntCast(operand, builder.getInt32Ty(), compare->isSigned());
  }
}

} // namespace

const llvm::Function *findF64Kernel(const llvm::Module &module) {
  auto isF64 = [](const llvm::Value *value) {
    return value->getType()->getScalarType()->isDoubleTy();
  };
  for (const llvm::Function &kernel : module)
    for (const Instruction &instruction : llvm::instructions(kernel))
      if (isF64(&instruction) || llvm::any_of(instruction.operand_values(), isF64))
        return &kernel;
  return nullptr;
}

llvm::Error restrictToOpenCl(llvm::Module &module) {
  auto globals = llvm::to_vector_of<llvm::Constant *>(llvm::make_pointer_range(module.globals()));
  llvm::convertUsersOfConstantsToInstructions(globals);
  for (llvm::Function &kernel : module) {
    disguiseForIntel(kernel);
    for (Instruction &instruction : llvm::instructions(kernel))
      rewrite(instruction);
    for (const Instruction &instruction : llvm::instructions(kernel))
      if (!isInSubset(instruction))
        return makeError(ErrorKind::Internal, "kernel \"{}\": OpenCL has no form of `{}`",
                         kernel.getName(), StringRef(llvm::to_string(instruction)).trim());
  }
  // Among these are the vector forms of intrinsics, whose types would reach the SPIR-V.
  for (llvm::Function &function : llvm::make_early_inc_range(module))
    if (function.isDeclaration() && function.use_empty())
      function.eraseFromParent();
  return llvm::Error::success();
}

} // namespace tw::gpu
