#include "codegen/cpu/Backend.h"

#include "codegen/cpu/Lowering.h"
#include "ir/Error.h"

#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Support/Threading.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/InstCombine/InstCombine.h"
#include "llvm/Transforms/Scalar/EarlyCSE.h"
#include "llvm/Transforms/Scalar/LICM.h"
#include "llvm/Transforms/Scalar/LoopPassManager.h"
#include "llvm/Transforms/Scalar/LoopRotation.h"
#include "llvm/Transforms/Scalar/SROA.h"
#include "llvm/Transforms/Scalar/SimplifyCFG.h"

#include <mutex>
#include <system_error>
#include <thread>

namespace tw::cpu {
namespace {

Expected<std::unique_ptr<llvm::TargetMachine>> createMachine(const Target &target) {
  static std::once_flag registered;
  std::call_once(registered, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeX86AsmParser();
  });
  llvm::Triple triple("x86_64-unknown-linux-gnu");
  std::string problem;
  const llvm::Target *backEnd = llvm::TargetRegistry::lookupTarget(triple, problem);
  if (!backEnd)
    return makeError(ErrorKind::Internal, "{}", problem);
  llvm::TargetOptions options;
  options.MCOptions.AsmVerbose = true; // Its comments mark loops and spills.
  return std::unique_ptr<llvm::TargetMachine>(backEnd->createTargetMachine(
      triple, target.name, "", options, llvm::Reloc::PIC_, llvm::CodeModel::Small));
}

/// The generators have vectorised and unrolled already. What is left is to turn their variables
/// into registers, and to tidy their index arithmetic.
void optimize(llvm::Module &module, llvm::TargetMachine &machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager callGraph;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, callGraph, modules);

  llvm::LoopPassManager loopPasses;
  loopPasses.addPass(llvm::LoopRotatePass());
  loopPasses.addPass(llvm::LICMPass(llvm::LICMOptions()));
  llvm::FunctionPassManager passes;
  passes.addPass(llvm::SROAPass(llvm::SROAOptions::ModifyCFG));
  passes.addPass(llvm::EarlyCSEPass());
  passes.addPass(llvm::InstCombinePass());
  passes.addPass(llvm::SimplifyCFGPass());
  passes.addPass(
      llvm::createFunctionToLoopPassAdaptor(std::move(loopPasses), /*UseMemorySSA=*/true));
  passes.addPass(llvm::EarlyCSEPass());
  passes.addPass(llvm::InstCombinePass());
  passes.addPass(llvm::SimplifyCFGPass());
  llvm::createModuleToFunctionPassAdaptor(std::move(passes)).run(module, modules);
}

/// One module on its way through LLVM, with nothing shared between threads.
struct Job {
  std::string run(const Target &target, Artifact artifact) {
    module->setTargetTriple(machine->getTargetTriple());
    module->setDataLayout(machine->createDataLayout());
    for (llvm::Function &function : *module) {
      if (function.isDeclaration())
        continue;
      // Without this LLVM splits 512-bit vectors, to suit processors that slow down on them.
      function.addFnAttr("prefer-vector-width", std::to_string(8 * target.vectorBytes));
      // Code must not call the C library, which LLVM would do for loops that look like memset.
      function.addFnAttr("no-builtins");
    }
    optimize(*module, *machine);

    llvm::SmallString<0> bytes;
    llvm::raw_svector_ostream os(bytes);
    if (artifact == Artifact::LlvmIr) {
      module->print(os, nullptr);
    } else {
      llvm::legacy::PassManager passes;
      machine->addPassesToEmitFile(passes, os, nullptr,
                                   artifact == Artifact::Object
                                       ? llvm::CodeGenFileType::ObjectFile
                                       : llvm::CodeGenFileType::AssemblyFile);
      passes.run(*module);
    }
    return bytes.str().str();
  }

  std::unique_ptr<llvm::LLVMContext> context = std::make_unique<llvm::LLVMContext>();
  std::unique_ptr<llvm::Module> module;
  std::unique_ptr<llvm::TargetMachine> machine;
};

/// Runs `work` on this thread and on as many others as there are cores and jobs for.
void runOnThreads(size_t jobs, llvm::function_ref<void()> work) {
  size_t threads = std::min<size_t>(jobs, llvm::hardware_concurrency().compute_thread_count());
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
                                 createMachine(target).moveInto(job.machine));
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
