add_executable(tenweld-opt Main.cpp)
tenweld_compiler_options(tenweld-opt)
target_link_libraries(tenweld-opt PRIVATE tenweld_passes)
tenweld_link_llvm(tenweld-opt MLIR MLIROptLib LLVM Core Remarks)
