#include "codegen/cpu/Backend.h"

#include "codegen/Lowering.h"
#include "runtime/Processors.h"

#include "llvm/IR/Module.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

#include <mutex>
#include <system_error>
#include <thread>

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

/// One module on its way through LLVM, with nothing shared between threads.
struct Job {
  std::string run(const Target &target, Artifact artifact) const {
    for (llvm::Function &function : *module) {
      if (function.isDeclaration())
        continue;
      // Without this LLVM splits 512-bit vectors, to suit processors that slow down on them.
      function.addFnAttr("prefer-vector-width", std::to_string(8 * target.vectorBytes));
      // Code must not call the C library, which LLVM would do for loops that look like memset.
      function.addFnAttr("no-builtins");
    }
    optimize(*module, *machine, Tidying::Vectors);
    return emitArtifact(*module, *machine, artifact);
  }

  std::unique_ptr<llvm::LLVMContext> context = std::make_unique<llvm::LLVMContext>();
  std::unique_ptr<llvm::Module> module;
  std::unique_ptr<llvm::TargetMachine> machine;
};

/// Runs `work` on this thread and on as many others as there are cores and jobs for.
void runOnThreads(size_t jobs, llvm::function_ref<void()> work) {
  size_t threads = 0;
  threads = rt::resolveThreads(threads) ? 1 : std::min(jobs, threads);
  std::vector<std::jthread> helpers;
  try {
    while (helpers.size() + 1 < threads)
      helpers.emplace_back(work);
  } catch (const std::system_error &) { // NOLINT(bugprone-empty-catch): fewer threads will do.
  }
  work();
}

} // namespace

Expected<std::vector<std::string>> compileModules(ArrayRef<ModuleOp> modules, const Target &target,
                                                  Artifact artifact) {
  // The modules share an MLIR context, so one thread at a time lowers its next one.
  std::mutex lowering;
  size_t next = 0;
  Error failure = Error::success();
  std::vector<std::string> results(modules.size());
  runOnThreads(modules.size(), [&] {
    while (true) {
      Job job;
      std::unique_lock lock(lowering);
      if (failure || next == modules.size())
        return;
      size_t number = next++;
      failure = llvm::joinErrors(lowerToLlvm(modules[number], *job.context).moveInto(job.module),
                                 machineFor(target).moveInto(job.machine));
      if (failure)
        return;
      lock.unlock();
      results[number] = job.run(target, artifact);
    }
  });
  if (failure)
    return failure;
  return results;
}

} // namespace tw::cpu
