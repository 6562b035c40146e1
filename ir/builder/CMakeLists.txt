tenweld_compiler_library(tenweld_builder
  Assumptions.cpp
  Formula.cpp
  GraphBuilder.cpp
  Indexing.cpp
  KnownValues.cpp
  Layers.cpp
  Loop.cpp
  Scatters.cpp
  SymbolicFolder.cpp)
target_link_libraries(tenweld_builder PUBLIC tenweld_ir PRIVATE tenweld_interpreter)
