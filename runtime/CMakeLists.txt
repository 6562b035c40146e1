# The runtime links nothing but the system's libraries. Of all others it uses only the headers.
find_package(xsimd 8.1 REQUIRED)
find_path(TENWELD_OPENCL_HEADERS CL/cl.h REQUIRED)

add_library(tenweld_runtime STATIC
  CApi.cpp
  Cancellation.cpp
  Ceilings.cpp
  Cpu.cpp
  CpuProgram.cpp
  Failure.cpp
  ForkSafeMutex.cpp
  GuardBytes.cpp
  HostThreads.cpp
  LargeStack.cpp
  Machine.cpp
  MachineCode.cpp
  Mapping.cpp
  Model.cpp
  OpenFile.cpp
  Packing.cpp
  Processors.cpp
  Program.cpp
  Signature.cpp
  Sizes.cpp
  ThreadPool.cpp
  Workspace.cpp
  gpu/Cuda.cpp
  gpu/CudaDiscovery.cpp
  gpu/CudaQueue.cpp
  gpu/CudaStreams.cpp
  gpu/CudaTensorMap.cpp
  gpu/Devices.cpp
  gpu/Gpu.cpp
  gpu/GpuProgram.cpp
  gpu/OpenCl.cpp
  gpu/OpenClDiscovery.cpp
  gpu/OpenClSource.cpp
  gpu/PendingRun.cpp
  gpu/Pocl.cpp
  gpu/Router.cpp)
# The libraries that are installed are made from this one, in tools/libraries.
set_target_properties(tenweld_runtime PROPERTIES OUTPUT_NAME tenweld_runtime_internal)
target_compile_definitions(tenweld_runtime PRIVATE TENWELD_VERSION="${PROJECT_VERSION}")
target_link_libraries(tenweld_runtime PUBLIC fmt::fmt-header-only Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(tenweld_runtime SYSTEM PRIVATE "${TENWELD_OPENCL_HEADERS}")
add_subdirectory(file)

# These headers take most of each file's time. The whole build goes without, so that it notices a
# missing include.
if(TENWELD_RUNTIME_ONLY)
  target_precompile_headers(tenweld_runtime PRIVATE <fmt/format.h> <algorithm> <atomic> <chrono>
    <deque> <functional> <map> <memory> <mutex> <optional> <span> <string> <vector>)
endif()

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
