tenweld_compiler_library(tenweld_jit
  AheadOfTime.cpp
  Answers.cpp
  Bridge.cpp
  CApi.cpp
  Device.cpp
  ExecutableCache.cpp
  Headroom.cpp
  JitModel.cpp
  NoStaticDestructors.cpp
  NoUnwinding.cpp
  Source.cpp
  Specialize.cpp
  Targets.cpp)
target_link_libraries(tenweld_jit PUBLIC tenweld_codegen tenweld_onnx tenweld_runtime)
set_source_files_properties(NoUnwinding.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS
  "-fno-exceptions;-fno-asynchronous-unwind-tables;-fno-unwind-tables;-fno-optimize-sibling-calls")
