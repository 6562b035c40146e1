# The declarations of all passes, the order in which they run, and the switches that turn them off.
tenweld_folder(MAY_INCLUDE ir passes/target)
tenweld_link_llvm(${folder} MLIR MLIRPass MLIRTransforms)

set(generated "${CMAKE_CURRENT_BINARY_DIR}/Passes.h.inc")
add_custom_command(OUTPUT "${generated}"
  COMMAND "${LLVM_TOOLS_BINARY_DIR}/mlir-tblgen" -gen-pass-decls -name Tw --write-if-changed
          -I "${LLVM_INCLUDE_DIR}" "${CMAKE_CURRENT_SOURCE_DIR}/Passes.td" -o "${generated}"
  DEPENDS Passes.td)
target_sources(${folder} PRIVATE "${generated}")
