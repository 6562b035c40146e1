#include "codegen/cpu/MaskedAccesses.h"

#include "ir/dialect/Dialect.h"

#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"

#include <bit>

namespace tw::cpu {

/// The same vector, passed through registers by an empty piece of assembly, so that LLVM knows
/// nothing of its lanes. `constraint` names registers of `fewestLanes` to `mostLanes` lanes.
static llvm::Value *opaque(llvm::IRBuilder<> &builder, llvm::Value *vector, StringRef constraint,
                           unsigned fewestLanes, unsigned mostLanes) {
  unsigned lanes = cast<llvm::FixedVectorType>(vector->getType())->getNumElements();
  SmallVector<llvm::Value *> pieces;
  for (unsigned first = 0; first < lanes; first += mostLanes) {
    unsigned used = std::min(lanes - first, mostLanes);
    unsigned unused = std::max(std::bit_ceil(used), fewestLanes) - used;
    llvm::Value *piece =
        builder.CreateShuffleVector(vector, llvm::createSequentialMask(first, used, unused));
    auto *type = llvm::FunctionType::get(piece->getType(), piece->getType(), /*isVarArg=*/false);
    llvm::CallInst *call = builder.CreateCall(
        llvm::InlineAsm::get(type, "", constraint, /*hasSideEffects=*/false), piece);
    call->setDoesNotAccessMemory();
    pieces.push_back(builder.CreateShuffleVector(call, llvm::createSequentialMask(0, used, 0)));
  }
  return pieces.size() == 1 ? pieces.front() : llvm::concatenateVectors(builder, pieces);
}

/// `replace` gets each mask with the type that is accessed, and returns another mask or null.
static void replaceMasks(
    llvm::Function &function,
    llvm::function_ref<llvm::Value *(llvm::IRBuilder<> &, llvm::Value *, llvm::Type *)> replace) {
  for (llvm::BasicBlock &block : function) {
    llvm::DenseMap<std::pair<llvm::Value *, llvm::Type *>, llvm::Value *> replacements;
    for (llvm::Instruction &instruction : block) {
      auto *access = dyn_cast<llvm::IntrinsicInst>(&instruction);
      bool stores = access && access->getIntrinsicID() == llvm::Intrinsic::masked_store;
      bool loads = access && access->getIntrinsicID() == llvm::Intrinsic::masked_load;
      if (!stores && !loads)
        continue;
      llvm::Type *type = (stores ? access->getArgOperand(0) : access)->getType();
      llvm::Use &mask = access->getArgOperandUse(stores ? 2 : 1);
      llvm::Value *&replacement = replacements[{mask, type}];
      llvm::IRBuilder<> builder(access);
      replacement = replacement ? replacement : replace(builder, mask, type);
      if (replacement)
        mask = replacement;
    }
  }
}

void hideMasks(llvm::Function &function) {
  replaceMasks(function, [](llvm::IRBuilder<> &builder, llvm::Value *mask, llvm::Type *type) {
    // Inline assembly takes no masks of other lengths.
    constexpr unsigned fewestLanes = 8;
    constexpr unsigned mostLanes = 64;
    return type->isIntOrIntVectorTy() ? opaque(builder, mask, "=k,0", fewestLanes, mostLanes)
                                      : nullptr;
  });
}

void hidePartlyKnownMasks(llvm::Function &function) {
  replaceMasks(
      function,
      [](llvm::IRBuilder<> &builder, llvm::Value *mask, llvm::Type *type) -> llvm::Value * {
        constexpr unsigned registerBits = 256;
        auto *both = dyn_cast<llvm::BinaryOperator>(mask);
        unsigned bits = type->getScalarSizeInBits();
        if (bits < CHAR_BIT * sizeof(float) || isa<llvm::Constant>(mask) ||
            (type->getPrimitiveSizeInBits() <= registerBits &&
             !(both && isa<llvm::Constant>(both->getOperand(1)))))
          return nullptr;
        llvm::Value *wide =
            builder.CreateSExt(mask, llvm::VectorType::getInteger(cast<llvm::VectorType>(type)));
        return builder.CreateIsNeg(
            opaque(builder, wide, "=x,0", registerBits / bits / 2, registerBits / bits));
      });
}

/// The number of lanes of a constant mask that is set in its first lanes alone, or else 0.
static unsigned prefixOf(llvm::Value *mask) {
  auto *constant = dyn_cast<llvm::ConstantVector>(mask);
  if (!constant)
    return 0;
  auto isSet = [](llvm::Value *lane) { return cast<llvm::Constant>(lane)->isOneValue(); };
  auto *firstClear = llvm::find_if_not(constant->operands(), isSet);
  return std::none_of(firstClear, constant->op_end(), isSet) ? firstClear - constant->op_begin()
                                                             : 0;
}

void shortenMaskedAccesses(llvm::Function &function) {
  for (llvm::Instruction &instruction : llvm::make_early_inc_range(llvm::instructions(function))) {
    auto *access = dyn_cast<llvm::IntrinsicInst>(&instruction);
    bool stores = access && access->getIntrinsicID() == llvm::Intrinsic::masked_store;
    bool loads = access && access->getIntrinsicID() == llvm::Intrinsic::masked_load;
    if (!stores && !loads)
      continue;
    auto *type =
        cast<llvm::FixedVectorType>((stores ? access->getArgOperand(0) : access)->getType());
    llvm::Value *mask = access->getArgOperand(stores ? 2 : 1);
    unsigned count = prefixOf(mask);
    if (count == 0 || type->getScalarSizeInBits() >= CHAR_BIT * sizeof(float))
      continue;
    llvm::IRBuilder<> builder(access);
    if (stores) {
      llvm::Value *first = builder.CreateShuffleVector(access->getArgOperand(0),
                                                       llvm::createSequentialMask(0, count, 0));
      builder.CreateAlignedStore(first, access->getArgOperand(1), llvm::Align());
    } else {
      llvm::Value *first =
          builder.CreateAlignedLoad(llvm::FixedVectorType::get(type->getElementType(), count),
                                    access->getArgOperand(0), llvm::Align());
      first = builder.CreateShuffleVector(
          first, llvm::createSequentialMask(0, count, type->getNumElements() - count));
      access->replaceAllUsesWith(builder.CreateSelect(mask, first, access->getArgOperand(2)));
    }
    access->eraseFromParent();
  }
}

} // namespace tw::cpu
