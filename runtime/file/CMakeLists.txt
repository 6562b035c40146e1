# Reads and checks .twm files, and chooses the executables in one that suit this machine.
tenweld_folder(MAY_INCLUDE runtime/support runtime/core runtime/cpu runtime/gpu)

find_program(TENWELD_FLATC flatc REQUIRED)
find_path(TENWELD_FLATBUFFERS_HEADERS flatbuffers/flatbuffers.h REQUIRED)
find_path(TENWELD_XXHASH_HEADERS xxhash.h REQUIRED)

set(index_header "${CMAKE_CURRENT_BINARY_DIR}/Index_generated.h")
add_custom_command(OUTPUT "${index_header}"
  COMMAND "${TENWELD_FLATC}" --cpp --scoped-enums -o "${CMAKE_CURRENT_BINARY_DIR}"
          "${CMAKE_CURRENT_SOURCE_DIR}/Index.fbs"
  DEPENDS Index.fbs VERBATIM)
target_sources(${folder} PRIVATE "${index_header}")
target_include_directories(${folder} SYSTEM
  PRIVATE "${PROJECT_BINARY_DIR}" "${TENWELD_FLATBUFFERS_HEADERS}" "${TENWELD_XXHASH_HEADERS}")
