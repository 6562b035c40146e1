# The dialect's C++ classes, from TableGen.
set(generated "")
function(tenweld_tablegen source name kind)
  foreach(job IN ITEMS "h;decls" "cpp;defs")
    list(POP_FRONT job extension action)
    set(output "${CMAKE_CURRENT_BINARY_DIR}/${name}.${extension}.inc")
    add_custom_command(OUTPUT "${output}"
      COMMAND "${LLVM_TOOLS_BINARY_DIR}/mlir-tblgen" -gen-${kind}-${action} --write-if-changed
              -I "${PROJECT_SOURCE_DIR}" -I "${LLVM_INCLUDE_DIR}"
              "${CMAKE_CURRENT_SOURCE_DIR}/${source}" -o "${output}"
      DEPENDS Dialect.td GraphOps.td Interfaces.td KernelOps.td Ops.td OrderedOps.td Schedules.td
              WindowOps.td)
    list(APPEND generated "${output}")
  endforeach()
  set(generated ${generated} PARENT_SCOPE)
endfunction()
tenweld_tablegen(Dialect.td Dialect dialect)
tenweld_tablegen(Dialect.td Enums enum)
tenweld_tablegen(Dialect.td Types typedef)
tenweld_tablegen(Interfaces.td Interfaces op-interface)
tenweld_tablegen(Ops.td Attrs attrdef)
tenweld_tablegen(Ops.td Ops op)
add_custom_target(tenweld_tablegen DEPENDS ${generated})

add_library(tenweld_mlir INTERFACE)
add_dependencies(tenweld_mlir tenweld_tablegen)
target_include_directories(tenweld_mlir SYSTEM INTERFACE "${LLVM_INCLUDE_DIR}" "${PROJECT_BINARY_DIR}")
target_link_libraries(tenweld_mlir INTERFACE fmt::fmt-header-only)

file(CONFIGURE OUTPUT Precompiled.cpp CONTENT "")
add_library(tenweld_pch STATIC "${CMAKE_CURRENT_BINARY_DIR}/Precompiled.cpp")
target_link_libraries(tenweld_pch PUBLIC tenweld_mlir)
target_compile_options(tenweld_pch PRIVATE $<$<CONFIG:Release>:-O1>)
target_precompile_headers(tenweld_pch PRIVATE Precompiled.h)

tenweld_compiler_library(tenweld_ir
  Blob.cpp
  Context.cpp
  DType.cpp
  Dialect.cpp
  Error.cpp
  Expr.cpp
  GraphOps.cpp
  HalfFloat.cpp
  IndexSpace.cpp
  KernelOps.cpp
  KernelStructure.cpp
  Loops.cpp
  OrderedOps.cpp
  Schedules.cpp
  Symbols.cpp
  Syntax.cpp
  Tensor.cpp
  Walk.cpp
  WindowOps.cpp)
tenweld_link_llvm(tenweld_ir MLIR MLIRIR MLIRParser MLIRSideEffectInterfaces LLVM Support)

add_subdirectory(interpreter)
add_subdirectory(builder)
add_subdirectory(onnx)
