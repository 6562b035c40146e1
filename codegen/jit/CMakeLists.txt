tenweld_compiler_library(tenweld_jit
  AheadOfTime.cpp
  Answers.cpp
  Bridge.cpp
  CApi.cpp
  Device.cpp
  ExecutableCache.cpp
  JitModel.cpp
  Source.cpp
  Specialize.cpp
  Targets.cpp)
target_link_libraries(tenweld_jit PUBLIC tenweld_codegen tenweld_onnx tenweld_runtime)
