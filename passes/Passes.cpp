#include "passes/Passes.h"

#include "mlir/Transforms/Passes.h"

namespace tw {

void addSimplifyPasses(mlir::OpPassManager &passes) {
  passes.addPass(createSinkTransposes());
  passes.addPass(createFoldConstants());
  passes.addPass(createFoldScales());
  passes.addPass(createFoldConstants());
  passes.addPass(createSimplifyArithmetic());
  passes.addPass(createFoldViews());
  // Not in kernels, whose launches count their fallible ops.
  passes.addNestedPass<GraphOp>(mlir::createCSEPass());
  passes.addPass(createRemoveDeadCode());
}

void addKernelPasses(mlir::OpPassManager &passes, const Target &target) {
  passes.addPass(createFuse());
  bool hasTensorCores = target.gpu && target.gpu->language == GpuTarget::Ptx;
  passes.addPass(createWidenHalves({hasTensorCores}));
  if (target.precision == Precision::F16 || target.precision == Precision::Bf16)
    passes.addPass(createNarrowPrecision({target.precision == Precision::F16 ? "f16" : "bf16"}));
  if (hasTensorCores && target.precision == Precision::Tf32)
    passes.addPass(createTransposeWeights());
  passes.addPass(createMergeProducts());
  passes.addPass(createTile(target));
  passes.addPass(createMergeKernels());
  passes.addPass(createPlanMemory());
}

namespace {
#define GEN_PASS_REGISTRATION
#include "passes/Passes.h.inc"
} // namespace

void registerPasses() {
  registerTwPasses();
  mlir::registerCSEPass();
  mlir::PassPipelineRegistration<>("tw-simplify", "Run all passes that come before fusion",
                                   addSimplifyPasses);
}

} // namespace tw
