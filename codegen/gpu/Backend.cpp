#include "codegen/gpu/Backend.h"

#include "codegen/Llvm.h"
#include "codegen/Lowering.h"
#include "codegen/gpu/OpenClC.h"
#include "codegen/gpu/OpenClSubset.h"
#include "codegen/gpu/SpirV.h"
#include "ir/Error.h"

#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

#include <mutex>

namespace tw::gpu {
namespace {

Expected<std::unique_ptr<llvm::TargetMachine>> machineFor(const Target &target,
                                                          const GpuTarget &gpu) {
  static std::once_flag registered;
  std::call_once(registered, [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    LLVMInitializeSPIRVTargetInfo();
    LLVMInitializeSPIRVTarget();
    LLVMInitializeSPIRVTargetMC();
    LLVMInitializeSPIRVAsmPrinter();
  });
  // LLVM writes the oldest version of PTX that knows the processor.
  if (gpu.language == GpuTarget::Ptx)
    return createMachine("nvptx64-nvidia-cuda", target.name);
  auto machine = createMachine("spirv64v1.2-unknown-unknown", "");
  // Its optimisations would lead out of the subset that has been checked.
  if (machine)
    (*machine)->setOptLevel(llvm::CodeGenOptLevel::None);
  return machine;
}

/// Adds what the `llvm` dialect has no words for. A tensor map is read where it was passed, and
/// inline PTX with effects may need its whole warp to come by one path.
void annotateForPtx(llvm::Module &module) {
  for (llvm::Function &function : module) {
    for (llvm::Argument &argument : function.args())
      if (argument.hasByValAttr())
        argument.addAttr(llvm::Attribute::get(module.getContext(), "nvvm.grid_constant"));
    for (llvm::Instruction &instruction : llvm::instructions(function)) {
      auto *call = dyn_cast<llvm::CallInst>(&instruction);
      if (!call || !call->isInlineAsm())
        continue;
      call->setDoesNotThrow();
      if (cast<llvm::InlineAsm>(call->getCalledOperand())->hasSideEffects()) {
        call->setConvergent();
      } else {
        call->setDoesNotAccessMemory();
        call->addFnAttr(llvm::Attribute::WillReturn);
      }
    }
  }
}

Expected<std::string> compile(ModuleOp source, const Target &target, bool stopAtLlvmIr) {
  if (!target.gpu)
    return makeError(ErrorKind::Internal, "{} is not a GPU", target.name);
  const GpuTarget &gpu = *target.gpu;
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module;
  std::unique_ptr<llvm::TargetMachine> machine;
  if (Error error = llvm::joinErrors(lowerToLlvm(source, context).moveInto(module),
                                     machineFor(target, gpu).moveInto(machine)))
    return error;

  bool isPtx = gpu.language == GpuTarget::Ptx;
  if (isPtx)
    annotateForPtx(*module);
  optimize(*module, *machine, isPtx ? Tidying::Scalars : Tidying::ScalarsForDriver);
  if (const llvm::Function *kernel = gpu.hasF64 ? nullptr : findF64Kernel(*module))
    return makeError(ErrorKind::Model,
                     "kernel \"{}\" needs f64, which this device does not have (Sin, Cos and Pow "
                     "use it for f32 too); choose another device",
                     kernel->getName());
  if (Error error = isPtx ? Error::success() : restrictToOpenCl(*module))
    return error;

  if (stopAtLlvmIr)
    return emitArtifact(*module, *machine, Artifact::LlvmIr);
  if (isPtx)
    return emitArtifact(*module, *machine, Artifact::Assembly);
  if (gpu.language == GpuTarget::OpenClC)
    return printOpenClC(*module);
  return emitSpirV(*module, *machine);
}

} // namespace

Expected<std::string> compileToLlvmIr(ModuleOp module, const Target &target) {
  return compile(module, target, /*stopAtLlvmIr=*/true);
}

Expected<std::string> compileToImage(ModuleOp module, const Target &target) {
  return compile(module, target, /*stopAtLlvmIr=*/false);
}

} // namespace tw::gpu
