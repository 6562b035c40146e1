# Reads ONNX files, and turns each family of operators into the dialect's ops.
tenweld_folder(MAY_INCLUDE ir/support ir/expr ir/dialect ir/frontend/builder)

find_path(TENWELD_PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
target_include_directories(${folder} SYSTEM PRIVATE "${TENWELD_PROTOZERO_INCLUDE_DIR}")
