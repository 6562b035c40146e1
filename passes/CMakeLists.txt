set(generated "${CMAKE_CURRENT_BINARY_DIR}/Passes.h.inc")
add_custom_command(OUTPUT "${generated}"
  COMMAND "${LLVM_TOOLS_BINARY_DIR}/mlir-tblgen" -gen-pass-decls -name Tw --write-if-changed
          -I "${LLVM_INCLUDE_DIR}" "${CMAKE_CURRENT_SOURCE_DIR}/Passes.td" -o "${generated}"
  DEPENDS Passes.td)

tenweld_compiler_library(tenweld_passes
  "${generated}"
  FoldConstants.cpp
  FoldScales.cpp
  FoldViews.cpp
  Fuse.cpp
  Gradient.cpp
  Kernels.cpp
  MergeKernels.cpp
  MergeProducts.cpp
  NarrowPrecision.cpp
  Optimizations.cpp
  Passes.cpp
  PlanMemory.cpp
  RefineMeans.cpp
  Registration.cpp
  Reindex.cpp
  RemoveDeadCode.cpp
  SimplifyArithmetic.cpp
  SinkTransposes.cpp
  Target.cpp
  Tile.cpp
  TransposeWeights.cpp
  WidenHalves.cpp
  fusion/AttentionPattern.cpp
  fusion/BuildKernel.cpp
  fusion/Draft.cpp
  fusion/Expansion.cpp
  fusion/GuardViews.cpp
  fusion/Notes.cpp
  fusion/Ownership.cpp
  fusion/Planner.cpp
  fusion/PlanWalks.cpp
  fusion/Producers.cpp
  tiling/Cpu.cpp
  tiling/FlashAttention.cpp
  tiling/Gpu.cpp
  tiling/MmaProducts.cpp
  tiling/WinogradWeights.cpp)
target_link_libraries(tenweld_passes PUBLIC tenweld_ir tenweld_interpreter tenweld_gradient)
tenweld_link_llvm(tenweld_passes MLIR MLIRPass MLIRTransforms LLVM TargetParser)
