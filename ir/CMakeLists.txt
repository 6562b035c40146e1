# The IR, and the ways to make, inspect and evaluate it. Nothing here knows a target or the runtime.

# What every target of the compiler is built with. See `tenweld_compiler_options`.
add_library(tenweld_mlir INTERFACE)
add_dependencies(tenweld_mlir tenweld_tablegen)
target_include_directories(tenweld_mlir SYSTEM INTERFACE "${LLVM_INCLUDE_DIR}" "${PROJECT_BINARY_DIR}")
target_link_libraries(tenweld_mlir INTERFACE fmt::fmt-header-only)

tenweld_precompile(tenweld_pch dialect/Precompiled.h)
target_link_libraries(tenweld_pch PUBLIC tenweld_mlir)
target_compile_options(tenweld_pch PRIVATE $<$<CONFIG:Release>:-O1>)

tenweld_part(support expr dialect analysis interpreter
  frontend/builder frontend/gradient frontend/numpy frontend/onnx)
