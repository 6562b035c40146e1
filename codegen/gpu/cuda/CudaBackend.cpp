#include "codegen/gpu/cuda/CudaBackend.h"

#include "codegen/gpu/cuda/CoarseMath.h"
#include "codegen/gpu/cuda/CompileToPtx.h"
#include "codegen/gpu/cuda/Ptx.h"
#include "codegen/gpu/cuda/attention/Flash.h"
#include "codegen/gpu/cuda/mma/Products.h"
#include "codegen/gpu/cuda/mma/QuantizedProducts.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace tw::gpu {
namespace {

class CudaEmitter final : public GpuEmitter {
public:
  CudaEmitter(mlir::MLIRContext *context, const GpuTarget &target, StringRef arch)
      : GpuEmitter(context, target, {.tables = Global, .hasStablePointers = true}), arch(arch) {}

  Val threadId() override { return readRegister(*this, "tid.x", threads); }
  Val groupId() override { return readRegister(*this, "ctaid.x"); }

  void barrier() override {
    constexpr int firstBarrier = 0;
    constexpr int barrierOfFew = 1;
    if (threadsAtBarrier > 0)
      return ptx::namedSync(*this, barrierOfFew, threadsAtBarrier);
    callBuiltin("llvm.nvvm.barrier.cta.sync.aligned.all", {},
                constant(firstBarrier, DType::U32).value());
  }

  Val claim(Ptr word, Val value) override {
    Val zero = constant(0, DType::I32);
    Value outcome = create<LLVM::AtomicCmpXchgOp>(word.value(), zero.value(), value.value(),
                                                  LLVM::AtomicOrdering::monotonic,
                                                  LLVM::AtomicOrdering::monotonic, "device");
    return {*this, create<LLVM::ExtractValueOp>(outcome, 1), DType::Bool};
  }

  Val approximate(Fn fn, Val x) override { return coarseFunction(fn, x); }

  // The next launch is let in only after the wait, so that no more than two hold a multiprocessor.
  bool awaitEarlierLaunch() override {
    if (target.overlapsLaunches())
      ptx::execute(*this, "griddepcontrol.wait;\n\tgriddepcontrol.launch_dependents;");
    return target.overlapsLaunches();
  }

  std::optional<Generator> tensorCoreGenerator(const KernelStructure &structure,
                                               mlir::Attribute schedule) override {
    if (auto flash = dyn_cast<GpuFlashScheduleAttr>(schedule))
      if (auto attention = FlashAttention::matchAny(structure, flash.getTf32()))
        return flashGenerator(*attention, flash);
    if (auto mma = dyn_cast<GpuMmaScheduleAttr>(schedule))
      if (auto products = MmaProduct::matchForMma(structure, mma.getTf32()))
        return Generator{
            SmallVector<int64_t, 2>(mma.getSplits() > 1 ? 2 : 1, mma.getWarps() * ptx::warpThreads),
            [=](ThreadGroup &group, int stage) {
              return emitMmaProducts(group, *products, mma, stage);
            }};
    if (auto wgmma = dyn_cast<GpuWgmmaScheduleAttr>(schedule))
      if (auto products = MmaProduct::matchForWgmma(structure, wgmma.getTf32()))
        return wgmmaGenerator(structure, *products, wgmma);
    if (auto quantized = dyn_cast<GpuQuantizedScheduleAttr>(schedule))
      if (auto products = DecodedProduct::match(structure))
        return quantizedGenerator(structure, *products, quantized);
    return std::nullopt;
  }

  Expected<std::string> compile(bool stopsAtLlvmIr) override {
    return stopsAtLlvmIr ? compileToLlvmIr(*takeModule(), arch) : compileToPtx(*takeModule(), arch);
  }

private:
  void markKernel(int64_t groupSize) override {
    auto function = cast<LLVM::LLVMFuncOp>(currentKernel());
    function.setCConv(LLVM::CConv::PTX_Kernel);
    function.setPassthroughAttr(
        builder.getArrayAttr(builder.getStrArrayAttr({"nvvm.reqntid", std::to_string(groupSize)})));
    threads = groupSize;
  }

  Val exchangeWord(Val word, int64_t distance) override {
    Val wholeWarp = constant(-1, DType::U32);
    Val lastLane = constant(target.warpSize() - 1, DType::U32);
    Operation *call = callBuiltin("llvm.nvvm.shfl.sync.bfly.i32", builder.getI32Type(),
                                  {wholeWarp.value(), word.value(),
                                   constant(distance, DType::U32).value(), lastLane.value()});
    return {*this, call->getResult(0), DType::U32};
  }

  StringRef arch;
  /// In a group of the current kernel.
  int64_t threads = 0;
};

} // namespace

std::unique_ptr<GpuEmitter> makeCudaEmitter(mlir::MLIRContext *context, const GpuTarget &target,
                                            StringRef arch) {
  return std::make_unique<CudaEmitter>(context, target, arch);
}

} // namespace tw::gpu
