# `tenweld-opt`, which runs single passes on IR text for the lit tests.
tenweld_folder(MAY_INCLUDE ir passes)
tenweld_link_llvm(${folder} MLIR MLIROptLib LLVM Core Remarks)

add_executable(tenweld-opt)
target_link_libraries(tenweld-opt PRIVATE ${folder})
install(TARGETS tenweld-opt COMPONENT tools)
