# The dialect's C++ classes, from TableGen.
set(generated "")
file(GLOB definitions CONFIGURE_DEPENDS *.td)
function(tenweld_tablegen source name action)
  set(output "${CMAKE_CURRENT_BINARY_DIR}/${name}.inc")
  add_custom_command(OUTPUT "${output}"
    COMMAND "${LLVM_TOOLS_BINARY_DIR}/mlir-tblgen" -gen-${action} --write-if-changed
            -I "${PROJECT_SOURCE_DIR}" -I "${LLVM_INCLUDE_DIR}"
            "${CMAKE_CURRENT_SOURCE_DIR}/${source}" -o "${output}"
    DEPENDS ${definitions})
  set(generated ${generated} "${output}" PARENT_SCOPE)
endfunction()
tenweld_tablegen(Base.td Dialect.h dialect-decls)
tenweld_tablegen(Base.td Dialect.cpp dialect-defs)
tenweld_tablegen(Dialect.td Enums.h enum-decls)
tenweld_tablegen(Dialect.td Enums.cpp enum-defs)
tenweld_tablegen(Dialect.td Types.h typedef-decls)
tenweld_tablegen(Dialect.td Types.cpp typedef-defs)
tenweld_tablegen(Interfaces.td Interfaces.h op-interface-decls)
tenweld_tablegen(Interfaces.td Interfaces.cpp op-interface-defs)
tenweld_tablegen(Dialect.td Attrs.h attrdef-decls)
tenweld_tablegen(Schedules.td Schedules.h attrdef-decls)
tenweld_tablegen(Ops.td Attrs.cpp attrdef-defs)
tenweld_tablegen(Ops.td Ops.h op-decls)
tenweld_tablegen(Ops.td Ops.cpp op-defs)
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
  Attributes.cpp
  Blob.cpp
  CheckedMalloc.cpp
  ConstantSyntax.cpp
  Context.cpp
  DType.cpp
  Dialect.cpp
  Error.cpp
  Expr.cpp
  ExprSyntax.cpp
  FlashAttention.cpp
  FunctionOps.cpp
  GraphOps.cpp
  HalfFloat.cpp
  IndexSpace.cpp
  InputFile.cpp
  KernelOps.cpp
  KernelStructure.cpp
  Loops.cpp
  Means.cpp
  MmaProduct.cpp
  OrderedOps.cpp
  ScheduleFit.cpp
  Schedules.cpp
  Shape.cpp
  Stencil.cpp
  Storages.cpp
  StridedView.cpp
  Suggestion.cpp
  Symbols.cpp
  Syntax.cpp
  Tensor.cpp
  Walk.cpp
  WeightMemory.cpp
  WindowOps.cpp)
tenweld_link_llvm(tenweld_ir MLIR MLIRIR MLIRParser MLIRSideEffectInterfaces LLVM Support)
target_link_options(tenweld_ir INTERFACE LINKER:--wrap=malloc LINKER:--undefined=__wrap_malloc)

add_subdirectory(interpreter)
add_subdirectory(builder)
add_subdirectory(gradient)
add_subdirectory(onnx)
