#include "codegen/cpu/Backend.h"

#include "codegen/llvm/Lowering.h"
#include "ir/support/Try.h"
#include "passes/target/CpuFeatures.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

#include <bit>
#include <mutex>

namespace tw::cpu {
namespace {

Expected<std::unique_ptr<llvm::TargetMachine>> machineFor(const Target &target) {
  auto registerBackEnd = [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeX86AsmParser();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
    LLVMInitializeAArch64AsmParser();
  };
  SmallVector<std::string> extensions;
  if (target.isArm())
    extensions.push_back("+neon");
  for (const CpuFeature *feature : featuresOf(target))
    extensions.push_back(("+" + feature->extension).str());
  return createMachine(registerBackEnd,
                       target.isArm() ? "aarch64-unknown-linux-gnu" : "x86_64-unknown-linux-gnu",
                       target.isArm() ? "generic" : target.level(), llvm::join(extensions, ","));
}

/// `target` with only the features whose intrinsics `module` calls. LLVM is given no others, so the
/// code cannot come to need them, whatever instructions LLVM would select.
Target targetNeededBy(const llvm::Module &module, const Target &target) {
  return withFeatures(target, [&](const CpuFeature &feature) {
    auto isCalled = [&](StringRef prefix) {
      return llvm::any_of(module, [&](const llvm::Function &function) {
        return !function.use_empty() && function.getName().starts_with(prefix);
      });
    };
    return target.*feature.flag && llvm::any_of(llvm::split(feature.intrinsics, ' '), isCalled);
  });
}

/// The same mask, passed through AVX-512's mask registers by an empty piece of assembly, so that
/// LLVM knows nothing of its lanes.
llvm::Value *opaque(llvm::IRBuilder<> &builder, llvm::Value *mask) {
  // Inline assembly takes no masks of other lengths.
  constexpr unsigned fewestLanes = 8;
  constexpr unsigned mostLanes = 64;
  unsigned lanes = cast<llvm::FixedVectorType>(mask->getType())->getNumElements();
  SmallVector<llvm::Value *> pieces;
  for (unsigned first = 0; first < lanes; first += mostLanes) {
    unsigned used = std::min(lanes - first, mostLanes);
    unsigned unused = std::max(std::bit_ceil(used), fewestLanes) - used;
    llvm::Value *piece =
        builder.CreateShuffleVector(mask, llvm::createSequentialMask(first, used, unused));
    auto *type = llvm::FunctionType::get(piece->getType(), piece->getType(), /*isVarArg=*/false);
    llvm::CallInst *call =
        builder.CreateCall(llvm::InlineAsm::get(type, "", "=k,0", /*hasSideEffects=*/false), piece);
    call->setDoesNotAccessMemory();
    pieces.push_back(builder.CreateShuffleVector(call, llvm::createSequentialMask(0, used, 0)));
  }
  return pieces.size() == 1 ? pieces.front() : llvm::concatenateVectors(builder, pieces);
}

/// With AVX-512, LLVM 22 merges an integer truncation into the masked store that follows. If it
/// then finds that one lane is set, it stores that lane's untruncated element, and so overwrites
/// the bytes behind it. It can find that at any stage, even in one half of a vector that it splits.
/// So no masked access to integers, which f16 and bf16 are here, shows the back end its mask.
void hideMasks(llvm::Function &function) {
  for (llvm::BasicBlock &block : function) {
    llvm::DenseMap<llvm::Value *, llvm::Value *> hidden;
    for (llvm::Instruction &instruction : block) {
      auto *access = dyn_cast<llvm::IntrinsicInst>(&instruction);
      bool stores = access && access->getIntrinsicID() == llvm::Intrinsic::masked_store;
      bool loads = access && access->getIntrinsicID() == llvm::Intrinsic::masked_load;
      if (!(stores || loads) ||
          !(stores ? access->getArgOperand(0) : access)->getType()->isIntOrIntVectorTy())
        continue;
      llvm::Use &mask = access->getArgOperandUse(stores ? 2 : 1);
      llvm::Value *&replacement = hidden[mask];
      if (!replacement) {
        llvm::IRBuilder<> builder(access);
        replacement = opaque(builder, mask);
      }
      mask = replacement;
    }
  }
}

Expected<std::string> compile(llvm::Module &module, const Target &target, Artifact artifact) {
  std::unique_ptr<llvm::TargetMachine> machine = TW_TRY(machineFor(target));
  for (llvm::Function &function : module) {
    if (function.isDeclaration())
      continue;
    // Without this LLVM splits 512-bit vectors, to suit processors that slow down on them.
    function.addFnAttr("prefer-vector-width", std::to_string(8 * target.vectorBytes));
    // Code must not call the C library, which LLVM would do for loops that look like memset.
    function.addFnAttr("no-builtins");
  }
  optimize(module, *machine, Tidying::Vectors);
  if (target.level() == "x86-64-v4")
    llvm::for_each(module, hideMasks);
  return emitArtifact(module, *machine, artifact);
}

} // namespace

Expected<CompiledModules> compileModules(KernelModules &modules, const Target &target,
                                         Artifact artifact) {
  std::mutex mutex;
  CpuFeatures used;
  auto compileOne = [&](llvm::Module &module, size_t) {
    Target needed = targetNeededBy(module, target);
    {
      std::scoped_lock lock(mutex);
      used.append(featuresOf(needed));
    }
    return compile(module, needed, artifact);
  };
  auto next = [&] { return modules.next(); };
  // Even one kernel may come with a function.
  std::vector<std::string> artifacts =
      TW_TRY(compileEach(modules.kernelsLeft() + 1, next, compileOne));
  auto isUsed = [&](const CpuFeature &feature) { return llvm::is_contained(used, &feature); };
  return CompiledModules{std::move(artifacts), withFeatures(target, isUsed).name};
}

} // namespace tw::cpu
