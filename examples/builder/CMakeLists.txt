# Programs that build their graphs in code.
#
#   cmake -S examples/builder -B build-builder -DCMAKE_PREFIX_PATH=<where Tenweld is installed>
#   cmake --build build-builder
#   build-builder/fused

cmake_minimum_required(VERSION 3.25)
project(Builder LANGUAGES CXX)

find_package(Tenweld 0.1 REQUIRED COMPONENTS jit)

foreach(program IN ITEMS fused sieve)
  add_executable(${program} ${program}.cpp)
  target_compile_features(${program} PRIVATE cxx_std_20)
  target_link_libraries(${program} PRIVATE Tenweld::jit)
endforeach()
