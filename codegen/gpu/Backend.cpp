#include "codegen/gpu/Backend.h"

#include "codegen/Llvm.h"
#include "codegen/Lowering.h"
#include "codegen/gpu/OpenClC.h"
#include "codegen/gpu/OpenClSubset.h"
#include "codegen/gpu/SpirV.h"
#include "ir/Error.h"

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
