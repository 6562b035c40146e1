#include "codegen/llvm/Llvm.h"

#include "ir/support/Error.h"
#include "runtime/support/ForkSafeMutex.h"

#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/InstCombine/InstCombine.h"
#include "llvm/Transforms/Scalar/ADCE.h"
#include "llvm/Transforms/Scalar/CorrelatedValuePropagation.h"
#include "llvm/Transforms/Scalar/EarlyCSE.h"
#include "llvm/Transforms/Scalar/LICM.h"
#include "llvm/Transforms/Scalar/LoopPassManager.h"
#include "llvm/Transforms/Scalar/LoopRotation.h"
#include "llvm/Transforms/Scalar/SROA.h"
#include "llvm/Transforms/Scalar/Scalarizer.h"
#include "llvm/Transforms/Scalar/SimplifyCFG.h"

namespace tw {

Expected<std::unique_ptr<llvm::TargetMachine>> createMachine(void (*registerBackEnd)(),
                                                             StringRef triple, StringRef processor,
                                                             StringRef features) {
  // All back ends share LLVM's registry, which has no lock of its own.
  static rt::ForkSafeMutex mutex;
  static SmallVector<void (*)()> registered;
  std::unique_lock lock(mutex);
  if (!llvm::is_contained(registered, registerBackEnd))
    registered.emplace_back(registerBackEnd)();
  std::string problem;
  const llvm::Target *backEnd = llvm::TargetRegistry::lookupTarget(llvm::Triple(triple), problem);
  lock.unlock();
  if (!backEnd)
    return makeError(ErrorKind::Internal, "{}", problem);
  llvm::TargetOptions options;
  options.MCOptions.AsmVerbose = true; // Its comments mark loops and spills.
  return std::unique_ptr<llvm::TargetMachine>(
      backEnd->createTargetMachine(llvm::Triple(triple), processor, features, options,
                                   llvm::Reloc::PIC_, llvm::CodeModel::Small));
}

static llvm::FunctionPassManager passesFor(Tidying tidying) {
  llvm::FunctionPassManager passes;
  passes.addPass(llvm::SROAPass(llvm::SROAOptions::ModifyCFG));
  if (tidying != Tidying::Vectors)
    passes.addPass(llvm::ScalarizerPass());
  passes.addPass(llvm::EarlyCSEPass());
  if (tidying == Tidying::ScalarsForDriver) {
    passes.addPass(llvm::ADCEPass());
    return passes;
  }

  passes.addPass(llvm::InstCombinePass());
  passes.addPass(llvm::SimplifyCFGPass());
  llvm::LoopPassManager loopPasses;
  loopPasses.addPass(llvm::LoopRotatePass());
  loopPasses.addPass(llvm::LICMPass(llvm::LICMOptions()));
  passes.addPass(
      llvm::createFunctionToLoopPassAdaptor(std::move(loopPasses), /*UseMemorySSA=*/true));
  // A GPU has no 64-bit division. This narrows those whose operands are known to be small.
  if (tidying == Tidying::Scalars)
    passes.addPass(llvm::CorrelatedValuePropagationPass());
  passes.addPass(llvm::EarlyCSEPass());
  passes.addPass(llvm::InstCombinePass());
  passes.addPass(llvm::SimplifyCFGPass());
  return passes;
}

void optimize(llvm::Module &module, llvm::TargetMachine &machine, Tidying tidying) {
  module.setTargetTriple(machine.getTargetTriple());
  module.setDataLayout(machine.createDataLayout());
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager callGraph;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, callGraph, modules);
  llvm::createModuleToFunctionPassAdaptor(passesFor(tidying)).run(module, modules);
}

std::string emitArtifact(llvm::Module &module, llvm::TargetMachine &machine, Artifact artifact) {
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream os(bytes);
  if (artifact == Artifact::LlvmIr) {
    module.print(os, nullptr);
  } else {
    llvm::legacy::PassManager passes;
    machine.addPassesToEmitFile(passes, os, nullptr,
                                artifact == Artifact::Object ? llvm::CodeGenFileType::ObjectFile
                                                             : llvm::CodeGenFileType::AssemblyFile);
    passes.run(module);
  }
  return bytes.str().str();
}

} // namespace tw
