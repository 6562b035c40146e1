#include "codegen/gpu/opencl/OpenClBackend.h"

#include "codegen/gpu/opencl/OpenClC.h"
#include "codegen/gpu/opencl/OpenClSubset.h"
#include "codegen/gpu/opencl/SpirV.h"
#include "codegen/llvm/Lowering.h"
#include "ir/support/Try.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

namespace tw::gpu {
namespace {

GpuEmitter::Traits traitsOf(const GpuTarget &target) {
  GpuEmitter::Traits traits{.tables = Constant, .hasStablePointers = false};
  // This is one of SPIR-V's universal limits.
  if (target.language == GpuTarget::SpirV)
    traits.mostParameters = 255;
  return traits;
}

class OpenClEmitter final : public GpuEmitter {
public:
  OpenClEmitter(mlir::MLIRContext *context, const GpuTarget &target)
      : GpuEmitter(context, target, traitsOf(target)) {}

  Val threadId() override { return readId("_Z12get_local_idj"); }
  Val groupId() override { return readId("_Z12get_group_idj"); }

  void barrier() override {
    constexpr int localMemoryFence = 1;
    callOpenCl("_Z7barrierj", {}, constant(localMemoryFence, DType::U32).value());
  }

  void globalBarrier() override {
    constexpr int globalMemoryFence = 2;
    callOpenCl("_Z7barrierj", {}, constant(globalMemoryFence, DType::U32).value());
  }

  // PoCL 3.1, which takes only OpenCL C, sends all threads the first one's way at a branch that
  // leaves the task along with the groups that skipped it. A barrier keeps those two paths apart.
  void reconverge() override {
    if (target.language == GpuTarget::OpenClC)
      barrier();
  }

  Val claim(Ptr word, Val value) override {
    Operation *call = callOpenCl("_Z14atomic_cmpxchgPU3AS1Viii", builder.getI32Type(),
                                 {word.value(), constant(0, DType::I32).value(), value.value()});
    return eq(Val(*this, call->getResult(0), DType::I32), 0);
  }

  Expected<std::string> compile(bool stopsAtLlvmIr) override {
    auto registerBackEnd = [] {
      LLVMInitializeSPIRVTargetInfo();
      LLVMInitializeSPIRVTarget();
      LLVMInitializeSPIRVTargetMC();
      LLVMInitializeSPIRVAsmPrinter();
    };
    auto machine = TW_TRY(createMachine(registerBackEnd, "spirv64v1.2-unknown-unknown", ""));
    // The back end's optimisations would lead out of the subset that has been checked.
    machine->setOptLevel(llvm::CodeGenOptLevel::None);
    llvm::LLVMContext context;
    std::unique_ptr<llvm::Module> lowered = TW_TRY(lowerToLlvm(*takeModule(), context));
    optimize(*lowered, *machine, Tidying::ScalarsForDriver);
    if (const llvm::Function *kernel = target.hasF64 ? nullptr : findF64Kernel(*lowered))
      return makeError(ErrorKind::Model,
                       "kernel \"{}\" needs f64, which this device does not have (Sin, Cos and Pow "
                       "use it for f32 too); choose another device",
                       kernel->getName());
    TW_TRY(restrictToOpenCl(*lowered));
    if (stopsAtLlvmIr)
      return emitArtifact(*lowered, *machine, Artifact::LlvmIr);
    return target.language == GpuTarget::SpirV ? emitSpirV(*lowered, *machine)
                                               : printOpenClC(*lowered);
  }

private:
  void markKernel(int64_t groupSize) override {
    auto function = cast<LLVM::LLVMFuncOp>(currentKernel());
    function.setCConv(LLVM::CConv::SPIR_KERNEL);
    function.setReqdWorkGroupSize(ArrayRef<int32_t>{static_cast<int32_t>(groupSize), 1, 1});
  }

  /// Calls one of OpenCL's built-in functions by its mangled name.
  Operation *callOpenCl(StringRef name, mlir::Type result, ArrayRef<Value> arguments) {
    auto call = cast<LLVM::CallOp>(callBuiltin(name, result, arguments));
    call.setCConv(LLVM::CConv::SPIR_FUNC);
    auto function = cast<LLVM::LLVMFuncOp>(declare(name, {}));
    function.setCConv(LLVM::CConv::SPIR_FUNC);
    function.setConvergent(true);
    return call;
  }

  Val readId(StringRef name) {
    Operation *call = callOpenCl(name, builder.getI64Type(), constant(0, DType::U32).value());
    return {*this, call->getResult(0), DType::I64};
  }
};

} // namespace

std::unique_ptr<GpuEmitter> makeOpenClEmitter(mlir::MLIRContext *context, const GpuTarget &target) {
  return std::make_unique<OpenClEmitter>(context, target);
}

} // namespace tw::gpu
