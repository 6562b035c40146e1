#include "codegen/cpu/Backend.h"

#include "codegen/cpu/MaskedAccesses.h"
#include "codegen/llvm/Lowering.h"
#include "ir/support/Try.h"
#include "passes/target/CpuFeatures.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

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
    for (StringRef extension : llvm::split(feature->extensions, ' '))
      extensions.push_back(("+" + extension).str());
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
  llvm::for_each(module, target.level() == "x86-64-v4" ? hideMasks : shortenMaskedAccesses);
  if (target.level() == "x86-64-v3")
    llvm::for_each(module, hidePartlyKnownMasks);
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
