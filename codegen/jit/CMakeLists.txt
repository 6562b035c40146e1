tenweld_compiler_library(tenweld_jit
  Bridge.cpp
  CApi.cpp
  Device.cpp
  ExecutableCache.cpp
  JitModel.cpp
  Source.cpp
  Specialize.cpp
  Targets.cpp)
target_link_libraries(tenweld_jit PUBLIC tenweld_codegen tenweld_onnx tenweld_runtime)

# libtenweld.so: the C API of both static libraries, and nothing else.
file(CONFIGURE OUTPUT Shared.cpp CONTENT "")
add_library(tenweld_shared SHARED "${CMAKE_CURRENT_BINARY_DIR}/Shared.cpp")
set(exports "${CMAKE_CURRENT_SOURCE_DIR}/Exports.map")
set_target_properties(tenweld_shared PROPERTIES OUTPUT_NAME tenweld LINK_DEPENDS "${exports}")
target_link_libraries(tenweld_shared PRIVATE tenweld_jit)
target_include_directories(tenweld_shared INTERFACE "${PROJECT_SOURCE_DIR}/include")
target_link_options(tenweld_shared PRIVATE
  "LINKER:--version-script=${exports}" LINKER:--no-undefined
  # One function of each CApi.cpp draws that whole file out of its archive.
  LINKER:--undefined=tw_compile_file LINKER:--undefined=tw_model_run
  # The pool's workers never end, so their code must never be unloaded.
  LINKER:-z,nodelete)
