tenweld_compiler_library(tenweld_interpreter
  Functions.cpp
  Interpreter.cpp
  Launch.cpp
  OrderedOps.cpp
  Position.cpp
  Scalar.cpp
  TensorOps.cpp)
target_link_libraries(tenweld_interpreter PUBLIC tenweld_ir)
