find_program(TENWELD_FLATC flatc REQUIRED)
find_path(TENWELD_FLATBUFFERS_HEADERS flatbuffers/flatbuffers.h REQUIRED)
find_path(TENWELD_XXHASH_HEADERS xxhash.h REQUIRED)

set(index_header "${CMAKE_CURRENT_BINARY_DIR}/Index_generated.h")
add_custom_command(OUTPUT "${index_header}"
  COMMAND "${TENWELD_FLATC}" --cpp --scoped-enums -o "${CMAKE_CURRENT_BINARY_DIR}"
          "${CMAKE_CURRENT_SOURCE_DIR}/Index.fbs"
  DEPENDS Index.fbs VERBATIM)
add_custom_target(tenweld_index_header DEPENDS "${index_header}")

add_dependencies(tenweld_runtime tenweld_index_header)
target_include_directories(tenweld_runtime SYSTEM
  PRIVATE "${PROJECT_BINARY_DIR}" "${TENWELD_FLATBUFFERS_HEADERS}" "${TENWELD_XXHASH_HEADERS}")
target_sources(tenweld_runtime PRIVATE
  CApi.cpp
  Format.cpp
  LoadedModel.cpp
  MappedFile.cpp
  Reader.cpp
  Validate.cpp)
