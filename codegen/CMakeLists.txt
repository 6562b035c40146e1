tenweld_compiler_library(tenweld_codegen
  BuildExecutable.cpp
  Compiler.cpp
  Llvm.cpp
  Lowering.cpp
  Pipeline.cpp
  SizeTable.cpp
  cpu/Attention.cpp
  cpu/Backend.cpp
  cpu/Columns.cpp
  cpu/DeepSums.cpp
  cpu/Epilogue.cpp
  cpu/FewQueries.cpp
  cpu/Iteration.cpp
  cpu/KernelModule.cpp
  cpu/Linker.cpp
  cpu/Loops.cpp
  cpu/Panels.cpp
  cpu/Products.cpp
  cpu/RegisterTile.cpp
  cpu/Rows.cpp
  cpu/ThinProducts.cpp
  cpu/Transposition.cpp
  cpu/Walks.cpp
  cpu/Windows.cpp
  cpu/winograd/PatchCheck.cpp
  cpu/winograd/PlainWindows.cpp
  cpu/winograd/Transforms.cpp
  cpu/winograd/Winograd.cpp
  emit/Emitter.cpp
  emit/Frame.cpp
  emit/Functions.cpp
  emit/Halves.cpp
  emit/Masking.cpp
  emit/MathExp.cpp
  emit/MathLog.cpp
  emit/MathSupport.cpp
  emit/MathTrig.cpp
  emit/Point.cpp
  emit/Ranking.cpp
  emit/Scalars.cpp
  emit/Tasks.cpp
  emit/Total.cpp
  emit/Val.cpp
  emit/Walks.cpp
  emit/Windows.cpp
  gpu/generators/Attention.cpp
  gpu/generators/BlockProduct.cpp
  gpu/generators/KernelModule.cpp
  gpu/generators/Loops.cpp
  gpu/generators/Products.cpp
  gpu/generators/Rows.cpp
  gpu/generators/ThreadGroup.cpp
  gpu/generators/Walks.cpp
  gpu/generators/Windows.cpp)
target_link_libraries(tenweld_codegen PUBLIC tenweld_passes tenweld_runtime)
tenweld_link_llvm(tenweld_codegen
  MLIR MLIRArithToLLVM MLIRBuiltinToLLVMIRTranslation MLIRControlFlowToLLVM
       MLIRLLVMToLLVMIRTranslation MLIRSCFToControlFlow
  LLVM AArch64AsmParser AArch64CodeGen AArch64Desc AArch64Info FrontendOpenMP JITLink Passes
       X86AsmParser X86CodeGen X86Desc X86Info)

add_subdirectory(file)
add_subdirectory(gpu)
add_subdirectory(graph)
add_subdirectory(jit)
