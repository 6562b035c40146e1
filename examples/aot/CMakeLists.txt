# Two C programs whose models are compiled ahead of time. They link only the runtime.
#
#   cmake -S examples/aot -B build-aot -DCMAKE_PREFIX_PATH=<where Tenweld is installed>
#   cmake --build build-aot
#   build-aot/from_file build-aot/encoder.twm
#   build-aot/linked

cmake_minimum_required(VERSION 3.25)
project(AheadOfTime LANGUAGES C)

find_package(Tenweld 0.1 REQUIRED COMPONENTS runtime runtime_static tenweld)

set(encoder "${PROJECT_SOURCE_DIR}/../encoder.onnx")
set(rms_norm "${PROJECT_SOURCE_DIR}/../rms_norm.mlir")
# Loading chooses the best of these that the processor runs.
set(archs --arch x86-64-v4,x86-64-v3,x86-64-v2)

# A program, and a file to ship beside it.
add_executable(from_file from_file.c)
target_link_libraries(from_file PRIVATE Tenweld::runtime)
add_custom_command(OUTPUT encoder.twm DEPENDS "${encoder}"
  COMMAND Tenweld::tenweld compile "${encoder}" ${archs} -o encoder.twm VERBATIM)
add_custom_target(model_file ALL DEPENDS encoder.twm)

# One program that holds two models and the runtime.
add_executable(linked linked.c)
target_link_libraries(linked PRIVATE Tenweld::runtime_static)
target_include_directories(linked PRIVATE "${PROJECT_BINARY_DIR}")
foreach(name IN ITEMS encoder rms_norm)
  add_custom_command(OUTPUT ${name}.o ${name}.h DEPENDS "${${name}}"
    COMMAND Tenweld::tenweld compile "${${name}}" ${archs} --emit object --prefix ${name}
            -o ${name}.o VERBATIM)
  target_sources(linked PRIVATE ${name}.o ${name}.h)
endforeach()
