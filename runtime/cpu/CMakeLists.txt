# Runs an executable on the CPU: loading its code, the thread pool, and packing weights.
tenweld_folder(MAY_INCLUDE runtime/support runtime/core EXCEPT VectorRoutines.cpp)

find_package(xsimd 8.1 REQUIRED)

# tenweld_vector_routines(<name> <flags>...): the table <name>Routines of VectorRoutines.h. It is
# optimised in every build type, because its routines rely on inlining.
function(tenweld_vector_routines name)
  add_library(tenweld_runtime_${name} OBJECT VectorRoutines.cpp)
  target_compile_definitions(tenweld_runtime_${name} PRIVATE TENWELD_ROUTINES=${name}Routines)
  target_compile_options(tenweld_runtime_${name} PRIVATE -O3 ${ARGN})
  target_link_libraries(tenweld_runtime_${name} PRIVATE xsimd)
  target_sources(tenweld_runtime PRIVATE $<TARGET_OBJECTS:tenweld_runtime_${name}>)
endfunction()
tenweld_vector_routines(baseline)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  tenweld_vector_routines(avx2 -march=x86-64-v3)
  # For AVX-512, xsimd 8.1 spells `fma` as a product and a sum, which the compiler must fuse.
  tenweld_vector_routines(avx512 -march=x86-64-v4 -ffp-contract=fast)
endif()
