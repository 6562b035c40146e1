#include "codegen/gpu/Backend.h"

#include "codegen/Llvm.h"
#include "codegen/Lowering.h"
#include "codegen/gpu/OpenClC.h"
#include "codegen/gpu/OpenClSubset.h"
#include "codegen/gpu/SpirV.h"
#include "ir/Error.h"

#include "llvm/ADT/SetVector.h"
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

Expected<std::string> compile(llvm::Module &module, const Target &target, bool stopAtLlvmIr) {
  if (!target.gpu)
    return makeError(ErrorKind::Internal, "{} is not a GPU", target.name);
  const GpuTarget &gpu = *target.gpu;
  std::unique_ptr<llvm::TargetMachine> machine;
  if (Error error = machineFor(target, gpu).moveInto(machine))
    return error;

  bool isPtx = gpu.language == GpuTarget::Ptx;
  if (isPtx)
    annotateForPtx(module);
  optimize(module, *machine, isPtx ? Tidying::Scalars : Tidying::ScalarsForDriver);
  if (const llvm::Function *kernel = gpu.hasF64 ? nullptr : findF64Kernel(module))
    return makeError(ErrorKind::Model,
                     "kernel \"{}\" needs f64, which this device does not have (Sin, Cos and Pow "
                     "use it for f32 too); choose another device",
                     kernel->getName());
  if (Error error = isPtx ? Error::success() : restrictToOpenCl(module))
    return error;

  if (stopAtLlvmIr)
    return emitArtifact(module, *machine, Artifact::LlvmIr);
  if (isPtx)
    return emitArtifact(module, *machine, Artifact::Assembly);
  if (gpu.language == GpuTarget::OpenClC)
    return printOpenClC(module);
  return emitSpirV(module, *machine);
}

Expected<std::string> compileWhole(ModuleOp source, const Target &target, bool stopAtLlvmIr) {
  llvm::LLVMContext context;
  Expected<std::unique_ptr<llvm::Module>> module = lowerToLlvm(source, context);
  return module ? compile(**module, target, stopAtLlvmIr) : module.takeError();
}

/// Moves each kernel to a module of its own, with copies of what it refers to.
SmallVector<mlir::OwningOpRef<ModuleOp>> splitKernels(ModuleOp whole) {
  mlir::SymbolTable symbols(whole);
  SmallVector<mlir::OwningOpRef<ModuleOp>> modules;
  for (Operation &op : llvm::make_early_inc_range(*whole.getBody())) {
    if (op.getRegion(0).empty())
      continue;
    mlir::Block *body = modules.emplace_back(ModuleOp::create(op.getLoc()))->getBody();
    llvm::SetVector<Operation *> used;
    op.walk([&](Operation *user) {
      for (mlir::NamedAttribute attribute : user->getAttrs())
        if (auto name = dyn_cast<mlir::FlatSymbolRefAttr>(attribute.getValue()))
          used.insert(symbols.lookup(name.getAttr()));
    });
    for (Operation *declaration : used)
      body->push_back(declaration->clone());
    op.moveBefore(body, body->end());
  }
  return modules;
}

/// Compiles the kernels in parallel. Their texts make one module once all but the first have lost
/// their headers.
Expected<std::string> compileToPtx(ModuleOp whole, const Target &target) {
  SmallVector<mlir::OwningOpRef<ModuleOp>> modules = splitKernels(whole);
  if (modules.empty())
    return compileWhole(whole, target, /*stopAtLlvmIr=*/false);
  size_t taken = 0;
  auto next = [&] { return taken < modules.size() ? std::move(modules[taken++]) : nullptr; };
  Expected<std::vector<std::string>> texts =
      compileEach(modules.size(), next, [&](llvm::Module &module, size_t number) {
        for (llvm::GlobalVariable &global : module.globals())
          global.setName(global.getName() + "_" + llvm::Twine(number));
        return compile(module, target, /*stopAtLlvmIr=*/false);
      });
  if (!texts)
    return texts.takeError();
  std::string joined = texts->front();
  for (StringRef text : llvm::drop_begin(*texts))
    joined += text.split(".address_size 64\n").second;
  return joined;
}

} // namespace

Expected<std::string> compileToLlvmIr(ModuleOp module, const Target &target) {
  return compileWhole(module, target, /*stopAtLlvmIr=*/true);
}

Expected<std::string> compileToImage(ModuleOp module, const Target &target) {
  if (target.gpu && target.gpu->language == GpuTarget::Ptx)
    return compileToPtx(module, target);
  return compileWhole(module, target, /*stopAtLlvmIr=*/false);
}

} // namespace tw::gpu
