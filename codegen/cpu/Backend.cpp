#include "codegen/cpu/Backend.h"

#include "codegen/Lowering.h"

#include "llvm/IR/Module.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

#include <mutex>

namespace tw::cpu {
namespace {

Expected<std::unique_ptr<llvm::TargetMachine>> machineFor(const Target &target) {
  static std::once_flag registered;
  std::call_once(registered, [] {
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
  });
  if (target.name == Target::aarch64)
    return createMachine("aarch64-unknown-linux-gnu", "generic", "+neon");
  return createMachine("x86_64-unknown-linux-gnu", target.name);
}

Expected<std::string> compile(llvm::Module &module, const Target &target, Artifact artifact) {
  std::unique_ptr<llvm::TargetMachine> machine;
  if (Error error = machineFor(target).moveInto(machine))
    return error;
  for (llvm::Function &function : module) {
    if (function.isDeclaration())
      continue;
    // Without this LLVM splits 512-bit vectors, to suit processors that slow down on them.
    function.addFnAttr("prefer-vector-width", std::to_string(8 * target.vectorBytes));
    // Code must not call the C library, which LLVM would do for loops that look like memset.
    function.addFnAttr("no-builtins");
  }
  optimize(module, *machine, Tidying::Vectors);
  return emitArtifact(module, *machine, artifact);
}

} // namespace

Expected<std::vector<std::string>> compileModules(KernelModules &modules, const Target &target,
                                                  Artifact artifact) {
  // Even one kernel may come with a function.
  return compileEach(
      modules.kernelsLeft() + 1, [&] { return modules.next(); },
      [&](llvm::Module &module, size_t) { return compile(module, target, artifact); });
}

} // namespace tw::cpu
