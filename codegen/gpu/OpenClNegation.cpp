// Intel's runtime for CPUs takes the result of LLVM's `fneg` to be the same in all threads of a
// group, and keeps one copy of it, and of what depends on it alone, across a barrier. With version
// 2026.22, this gives all threads the values of the last few:
//
//   float negated = -x[thread];
//   shared[thread] = negated;
//   barrier(CLK_LOCAL_MEM_FENCE);
//   y[thread] = negated - shared[0];
//
// Its optimiser turns other spellings into `fneg` too. So the sign bit comes from the number of
// groups along the second axis, which is always 1, but is not known before a launch.

#include "codegen/gpu/OpenClNegation.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/PatternMatch.h"

namespace tw::gpu {
namespace {

/// The `x` of `-x`, `-0.0 - x`, `x * -1` or `x / -1`.
llvm::Value *negatedBy(llvm::Instruction &instruction) {
  using namespace llvm::PatternMatch;
  llvm::Value *x = nullptr;
  bool negates = match(&instruction, m_FNeg(m_Value(x))) ||
                 match(&instruction, m_c_FMul(m_Value(x), m_SpecificFP(-1.0))) ||
                 match(&instruction, m_FDiv(m_Value(x), m_SpecificFP(-1.0)));
  return negates && !x->getType()->isVectorTy() ? x : nullptr;
}

bool isBarrier(const llvm::Instruction &instruction) {
  const auto *call = llvm::dyn_cast<llvm::CallInst>(&instruction);
  return call && call->getCalledFunction()->getName() == "_Z7barrierj";
}

llvm::Value *createOpaqueOne(llvm::Function &kernel) {
  llvm::IRBuilder<> builder(&*kernel.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
  llvm::FunctionCallee groups = kernel.getParent()->getOrInsertFunction(
      "_Z14get_num_groupsj", builder.getInt64Ty(), builder.getInt32Ty());
  llvm::cast<llvm::Function>(groups.getCallee())->setCallingConv(llvm::CallingConv::SPIR_FUNC);
  llvm::CallInst *call = builder.CreateCall(groups, builder.getInt32(1));
  call->setCallingConv(llvm::CallingConv::SPIR_FUNC);
  return call;
}

} // namespace

void hideNegations(llvm::Function &kernel) {
  if (llvm::none_of(llvm::instructions(kernel), isBarrier))
    return;
  llvm::Value *one = nullptr;
  for (llvm::Instruction &instruction : llvm::make_early_inc_range(llvm::instructions(kernel))) {
    llvm::Value *x = negatedBy(instruction);
    if (!x)
      continue;
    if (!one)
      one = createOpaqueOne(kernel);
    llvm::IRBuilder<> builder(&instruction);
    unsigned width = x->getType()->getScalarSizeInBits();
    llvm::Type *bits = builder.getIntNTy(width);
    llvm::Value *sign = builder.CreateShl(builder.CreateTrunc(one, bits), width - 1);
    llvm::Value *flipped = builder.CreateXor(builder.CreateBitCast(x, bits), sign);
    instruction.replaceAllUsesWith(builder.CreateBitCast(flipped, x->getType()));
    instruction.eraseFromParent();
  }
}

} // namespace tw::gpu
