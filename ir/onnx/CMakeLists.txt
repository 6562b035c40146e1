find_path(TENWELD_PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)

file(GLOB families CONFIGURE_DEPENDS *Operators.cpp)
tenweld_compiler_library(tenweld_onnx
  ${families}
  Bits.cpp
  Codebooks.cpp
  Declarations.cpp
  DequantizePacked.cpp
  Importer.cpp
  LocalFunctions.cpp
  Model.cpp
  NodeOrder.cpp
  Operator.cpp
  OtherFormats.cpp
  Reader.cpp
  Signature.cpp
  Slides.cpp
  TensorReader.cpp)
target_include_directories(tenweld_onnx SYSTEM PRIVATE "${TENWELD_PROTOZERO_INCLUDE_DIR}")
target_link_libraries(tenweld_onnx PUBLIC tenweld_ir PRIVATE tenweld_builder)
