#include "codegen/gpu/cuda/CompileToPtx.h"

#include "codegen/llvm/Llvm.h"
#include "codegen/llvm/Lowering.h"
#include "ir/support/Try.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

namespace tw::gpu {
namespace {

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

/// PTX may store the low bits of a wider register. But if float arithmetic wrote that register, the
/// ptxas of CUDA 13.0 converts its value instead. So narrow integers pass through a 16-bit
/// register.
void narrowBeforeStores(llvm::Module &module) {
  llvm::IRBuilder<> builder(module.getContext());
  llvm::Type *half = builder.getInt16Ty();
  auto *identity = llvm::InlineAsm::get(llvm::FunctionType::get(half, half, /*isVarArg=*/false), "",
                                        "=h,0", /*hasSideEffects=*/false);
  for (llvm::Function &function : module)
    for (llvm::Instruction &instruction : llvm::instructions(function)) {
      auto *store = dyn_cast<llvm::StoreInst>(&instruction);
      llvm::Type *type = store ? store->getValueOperand()->getType() : nullptr;
      if (type != half && type != builder.getInt8Ty())
        continue;
      builder.SetInsertPoint(store);
      llvm::Value *kept =
          builder.CreateCall(identity, builder.CreateZExt(store->getValueOperand(), half));
      store->setOperand(0, builder.CreateTrunc(kept, type));
    }
}

/// LLVM writes the oldest version of PTX that knows the processor, which the most drivers take. But
/// it does not read inline PTX, where a `wgmma` of signed by unsigned bytes needs version 8.4.
StringRef featuresFor(ModuleOp module) {
  mlir::WalkResult search = module.walk([](mlir::LLVM::InlineAsmOp op) {
    StringRef text = op.getAsmString();
    bool mixesSigns = text.starts_with("wgmma") && text.contains(".s8") && text.contains(".u8");
    return mixesSigns ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
  });
  return search.wasInterrupted() ? "+ptx84" : "";
}

Expected<std::string> compile(llvm::Module &module, StringRef arch, StringRef features,
                              Artifact artifact) {
  auto registerBackEnd = [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
  };
  std::unique_ptr<llvm::TargetMachine> machine =
      TW_TRY(createMachine(registerBackEnd, "nvptx64-nvidia-cuda", arch, features));
  annotateForPtx(module);
  optimize(module, *machine, Tidying::Scalars);
  narrowBeforeStores(module);
  return emitArtifact(module, *machine, artifact);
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

} // namespace

Expected<std::string> compileToLlvmIr(ModuleOp module, StringRef arch) {
  llvm::LLVMContext context;
  StringRef features = featuresFor(module);
  return compile(*TW_TRY(lowerToLlvm(module, context)), arch, features, Artifact::LlvmIr);
}

// LLVM compiles one module on one thread, so each kernel gets a module of its own. A PTX module is
// a header and then any declarations, and the header is what LLVM writes for an empty module.
Expected<std::string> compileToPtx(ModuleOp module, StringRef arch) {
  StringRef features = featuresFor(module);
  SmallVector<mlir::OwningOpRef<ModuleOp>> modules = splitKernels(module);
  size_t taken = 0;
  auto next = [&] { return taken < modules.size() ? std::move(modules[taken++]) : nullptr; };
  auto compileKernel = [&](llvm::Module &kernel, size_t number) {
    for (llvm::GlobalVariable &global : kernel.globals())
      global.setName(global.getName() + "_" + llvm::Twine(number));
    return compile(kernel, arch, features, Artifact::Assembly);
  };
  llvm::LLVMContext context;
  llvm::Module empty("tenweld", context);
  const std::string header =
      StringRef(TW_TRY(compile(empty, arch, features, Artifact::Assembly))).rtrim().str() + "\n";
  std::string whole = header;
  for (StringRef text : TW_TRY(compileEach(modules.size(), next, compileKernel))) {
    if (!text.consume_front(header))
      return makeError(ErrorKind::Internal, "a kernel's PTX has another header than its module's");
    whole += text;
  }
  return whole;
}

} // namespace tw::gpu
