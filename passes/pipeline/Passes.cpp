// The order of the passes.

#include "passes/pipeline/Passes.h"

#include "mlir/Transforms/Passes.h"

namespace tw {

using enum Optimization;

void addQuantizingPasses(mlir::OpPassManager &passes, const Target &target) {
  if (target.precision == Precision::Int8)
    passes.addPass(createQuantizeProducts());
  if (target.precision == Precision::Int4)
    passes.addPass(createQuantizeToInt4());
  if (!target.gpu)
    passes.addPass(createQuantizeActivations());
}

void addSimplifyPasses(mlir::OpPassManager &passes, const Target &target, Optimizations enabled) {
  if (enabled.has(FoldViews))
    passes.addPass(createNarrowResults());
  addQuantizingPasses(passes, target);
  passes.addPass(createRefineMeans());
  // Tensor cores take either sign, but mixing signs in a `wgmma` needs a newer driver.
  bool isSigned = target.gpu || target.leftByteType() == DType::I8;
  if (enabled.has(IntegerProducts))
    passes.addPass(createKeepBytes({isSigned}));
  if (enabled.has(SinkTransposes))
    passes.addPass(createSinkTransposes());
  if (enabled.has(IntegerProducts))
    passes.addPass(createIntegerProducts({isSigned}));
  if (enabled.has(FoldConstants)) {
    passes.addPass(createFoldConstants());
    passes.addPass(createDecodeLast());
  }
  if (enabled.has(FoldScales)) {
    passes.addPass(createFoldScales());
    passes.addPass(createFoldRequantization());
  }
  if (target.gpu && target.gpu->hasWgmma && enabled.has(TensorCores))
    passes.addPass(createStackRows());
  if (!target.gpu && enabled.has(Tile) && target.precision == Precision::F32) {
    passes.addPass(createSkipPadding());
    passes.addPass(createSeparatePools());
    passes.addPass(createSpreadGroups());
  }
  if (enabled.has(FoldConstants))
    passes.addPass(createFoldConstants());
  if (enabled.has(SimplifyArithmetic))
    passes.addPass(createSimplifyArithmetic());
  if (enabled.has(FoldViews))
    passes.addPass(createFoldViews());
  // Not in kernels, whose launches count their fallible ops.
  if (enabled.has(Cse))
    passes.addNestedPass<GraphOp>(mlir::createCSEPass());
  passes.addPass(createHoistSizes());
  passes.addPass(createRemoveDeadCode());
  if (enabled.has(ReuseMemory))
    passes.addPass(createGrowInPlace());
}

void addKernelPasses(mlir::OpPassManager &passes, const Target &target, Optimizations enabled,
                     bool takesNotes) {
  FuseOptions fusion{enabled.has(Fuse), enabled.has(FuseAttention), takesNotes};
  // A GPU copies the pieces side by side, and their addresses may take half of its parameters. But
  // OpenCL's compilers can take a minute over such a kernel.
  bool hasTensorCores = target.gpu && target.gpu->hasTensorCores();
  if (hasTensorCores)
    fusion.pieces = target.gpu->parameterBytes / 2 / static_cast<int64_t>(sizeof(void *));
  passes.addPass(createFuse(fusion));
  passes.addPass(createWidenHalves({hasTensorCores, hasTensorCores}));
  if (target.precision == Precision::F16 || target.precision == Precision::Bf16)
    passes.addPass(createNarrowPrecision({nameOf(target.precision).str()}));
  if (!target.gpu && enabled.has(CompactWeights))
    passes.addPass(createCompactWeights({target.convertsF16()}));
  if (hasTensorCores && enabled.has(TensorCores)) {
    if (enabled.has(TransposeWeights))
      passes.addPass(createTransposeWeights({target.precision == Precision::Tf32}));
    passes.addPass(createAlignOperands());
  }
  if (enabled.has(MergeProducts))
    passes.addPass(createMergeProducts());
  if (!target.gpu && enabled.has(FuseRanges))
    passes.addPass(createFuseRanges());
  if (!target.gpu && enabled.has(Fuse) && enabled.has(Prepack) && enabled.has(Tile))
    passes.addPass(createFuseGates());
  passes.addPass(createTile(target, enabled));
  if (enabled.has(MergeKernels))
    passes.addPass(createMergeKernels());
  if (enabled.has(ReuseMemory))
    passes.addPass(createSinkUpdates());
  passes.addPass(createFusePrologues({hasTensorCores && enabled.has(Fuse)}));
  if (!target.gpu && enabled.has(GroupKernels))
    passes.addPass(createGroupKernels({target.l2Bytes}));
  passes.addPass(createPlanMemory({enabled.has(ReuseMemory)}));
}

} // namespace tw
