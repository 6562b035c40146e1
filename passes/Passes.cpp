#include "passes/Passes.h"

#include "ir/Error.h"

#include "mlir/Transforms/Passes.h"

namespace tw {

using enum Optimization;

void addSimplifyPasses(mlir::OpPassManager &passes, Optimizations enabled) {
  if (enabled.has(SinkTransposes))
    passes.addPass(createSinkTransposes());
  if (enabled.has(FoldConstants))
    passes.addPass(createFoldConstants());
  if (enabled.has(FoldScales))
    passes.addPass(createFoldScales());
  if (enabled.has(FoldConstants))
    passes.addPass(createFoldConstants());
  if (enabled.has(SimplifyArithmetic))
    passes.addPass(createSimplifyArithmetic());
  if (enabled.has(FoldViews))
    passes.addPass(createFoldViews());
  // Not in kernels, whose launches count their fallible ops.
  if (enabled.has(Cse))
    passes.addNestedPass<GraphOp>(mlir::createCSEPass());
  passes.addPass(createRemoveDeadCode());
}

void addKernelPasses(mlir::OpPassManager &passes, const Target &target, Optimizations enabled,
                     bool takesNotes) {
  passes.addPass(createFuse({enabled.has(Fuse), enabled.has(FuseAttention), takesNotes}));
  bool hasTensorCores = target.gpu && target.gpu->hasTensorCores();
  passes.addPass(createWidenHalves({hasTensorCores}));
  if (target.precision == Precision::F16 || target.precision == Precision::Bf16)
    passes.addPass(createNarrowPrecision({nameOf(target.precision).str()}));
  if (hasTensorCores && target.precision == Precision::Tf32 && enabled.has(TransposeWeights))
    passes.addPass(createTransposeWeights());
  if (enabled.has(MergeProducts))
    passes.addPass(createMergeProducts());
  passes.addPass(createTile(target, enabled));
  if (enabled.has(MergeKernels))
    passes.addPass(createMergeKernels());
  passes.addPass(createPlanMemory({enabled.has(ReuseMemory)}));
}

namespace {

#define GEN_PASS_REGISTRATION
#include "passes/Passes.h.inc"

Expected<Target> targetNamed(StringRef arch) {
  if (arch == "opencl")
    return Target::forGpu({.language = GpuTarget::OpenClC}, "");
  return arch.starts_with("sm_") ? Target::forGpu({}, arch) : Target::named(arch);
}

struct CompileOptions : mlir::PassPipelineOptions<CompileOptions> {
  Error addPasses(mlir::OpPassManager &passes) const {
    Expected<Target> target = targetNamed(arch);
    if (!target)
      return target.takeError();
    if (Error error = precisionNamed(precision).moveInto(target->precision))
      return error;
    Expected<Optimizations> enabled = Optimizations::without(disable);
    if (!enabled)
      return enabled.takeError();
    addSimplifyPasses(passes, *enabled);
    addKernelPasses(passes, *target, *enabled);
    return Error::success();
  }

  Option<std::string> arch{*this, "arch", llvm::cl::desc("As for tenweld --arch, or opencl")};
  Option<std::string> precision{*this, "precision", llvm::cl::desc("f32, tf32, bf16 or f16")};
  Option<std::string> disable{*this, "disable", llvm::cl::desc("As for tenweld --disable")};
};

LogicalResult addAllPasses(mlir::OpPassManager &passes, StringRef text,
                           llvm::function_ref<LogicalResult(const llvm::Twine &)> report) {
  CompileOptions options;
  if (failed(options.parseFromString(text)))
    return mlir::failure();
  Error error = options.addPasses(passes);
  return error ? report(toString(std::move(error))) : mlir::success();
}

} // namespace

void registerPasses() {
  registerTwPasses();
  mlir::registerCSEPass();
  mlir::PassPipelineRegistration<>("tw-simplify", "Run all passes that come before fusion",
                                   [](mlir::OpPassManager &passes) { addSimplifyPasses(passes); });
  mlir::registerPassPipeline("tw-compile", "Run all passes, as the compiler does", addAllPasses,
                             [](auto describe) { describe(CompileOptions()); });
}

} // namespace tw
