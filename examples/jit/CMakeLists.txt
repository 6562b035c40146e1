# A C++ program that compiles its model when it starts.
#
#   cmake -S examples/jit -B build-jit -DCMAKE_PREFIX_PATH=<where Tenweld is installed>
#   cmake --build build-jit
#   build-jit/jit examples/encoder.onnx

cmake_minimum_required(VERSION 3.25)
project(JustInTime LANGUAGES CXX)

find_package(Tenweld 0.1 REQUIRED COMPONENTS jit)

add_executable(jit jit.cpp)
target_compile_features(jit PRIVATE cxx_std_20)
target_link_libraries(jit PRIVATE Tenweld::jit)
