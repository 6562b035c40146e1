// Version 2026.22 of Intel's runtime for CPUs miscompiles two things.
//
// In a kernel with a barrier, it takes the result of LLVM's `fneg` to be the same in all threads of
// a group, and keeps one copy of it, and of what depends on it alone, across the barrier. This
// gives all threads the values of the last few:
//
//   float negated = -x[thread];
//   shared[thread] = negated;
//   barrier(CLK_LOCAL_MEM_FENCE);
//   y[thread] = negated - shared[0];
//
// In a kernel without one, it turns a comparison of the thread's number into a bound of its loop
// over the threads. Beside a second condition that subtracts, it can get the direction wrong. This
// runs the threads above 480 instead:
//
//   if (thread < 480 && thread / 15 < min(67 - 32 * (thread / 5 % 3), 32))
//     work(thread);
//
// Its optimiser sees through other spellings. So each is mixed with the number of groups along the
// second axis, which is always 1, but is not known before a launch.

#include "codegen/gpu/opencl/IntelDisguises.h"

#include "llvm/ADT/SetVector.h"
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

bool calls(const llvm::Instruction &instruction, llvm::StringRef name) {
  const auto *call = llvm::dyn_cast<llvm::CallInst>(&instruction);
  return call && call->getCalledFunction()->getName() == name;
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

void hideNegations(llvm::Function &kernel) {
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

/// Addresses keep the plain number, so the driver still sees which of them are contiguous.
void hideThreadBounds(llvm::Function &kernel) {
  llvm::SetVector<llvm::Value *> derived;
  for (llvm::Instruction &instruction : llvm::instructions(kernel))
    if (calls(instruction, "_Z12get_local_idj"))
      derived.insert(&instruction);
  llvm::SmallVector<llvm::Use *> compared;
  for (size_t next = 0; next < derived.size(); ++next)
    for (llvm::Use &use : derived[next]->uses()) {
      auto *user = llvm::cast<llvm::Instruction>(use.getUser());
      if (llvm::isa<llvm::ICmpInst>(user))
        compared.push_back(&use);
      // No bound can be traced back through a division.
      else if (llvm::isa<llvm::BinaryOperator, llvm::CastInst, llvm::SelectInst>(user) &&
               user->getType()->isIntegerTy() && !user->isIntDivRem())
        derived.insert(user);
    }
  if (compared.empty())
    return;
  llvm::Value *one = createOpaqueOne(kernel);
  for (llvm::Use *use : compared) {
    llvm::IRBuilder<> builder(llvm::cast<llvm::Instruction>(use->getUser()));
    llvm::Value *zero = builder.CreateTrunc(builder.CreateLShr(one, 1), use->get()->getType());
    use->set(builder.CreateXor(use->get(), zero));
  }
}

} // namespace

void disguiseForIntel(llvm::Function &kernel) {
  auto isBarrier = [](const llvm::Instruction &each) { return calls(each, "_Z7barrierj"); };
  if (llvm::any_of(llvm::instructions(kernel), isBarrier))
    hideNegations(kernel);
  else
    hideThreadBounds(kernel);
}

} // namespace tw::gpu
