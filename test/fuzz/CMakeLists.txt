# libFuzzer's targets, which `./dev fuzz` builds with the sanitizers. Every build compiles them, so
# that they keep up with the readers, but links them only on request.
function(tenweld_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "RUNTIME_ONLY" "" "SOURCES;BORROWS;LINKS")
  add_library(tenweld_fuzz_${name} OBJECT Fuzzer.cpp ${ARG_SOURCES})
  add_executable(tenweld-fuzz-${name} EXCLUDE_FROM_ALL
    $<TARGET_OBJECTS:tenweld_fuzz_${name}> ${ARG_BORROWS})
  foreach(target tenweld_fuzz_${name} tenweld-fuzz-${name})
    if(NOT ARG_RUNTIME_ONLY)
      tenweld_compiler_options(${target})
    endif()
    target_link_libraries(${target} PRIVATE ${ARG_LINKS})
  endforeach()
  target_link_options(tenweld-fuzz-${name} PRIVATE -fsanitize=fuzzer)
endfunction()

tenweld_fuzzer(onnx SOURCES Onnx.cpp OnnxMutator.cpp Proto.cpp LINKS tenweld_ir)
tenweld_fuzzer(twm RUNTIME_ONLY SOURCES Twm.cpp LINKS tenweld_runtime)
# The command's library would bring the whole compiler with it.
find_package(ZLIB REQUIRED)
set(cli "${PROJECT_SOURCE_DIR}/tools/cli")
tenweld_fuzzer(numpy SOURCES NumPy.cpp BORROWS "${cli}/Npy.cpp" "${cli}/Npz.cpp"
  LINKS tenweld_ir "${TENWELD_MINIZIP}" ZLIB::ZLIB)
