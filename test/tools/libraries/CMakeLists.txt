add_executable(tenweld-many-threads ManyThreads.cpp)
target_link_libraries(tenweld-many-threads PRIVATE Tenweld::runtime_static)
target_compile_options(tenweld-many-threads PRIVATE $<$<CONFIG:Release>:-O1>)

# The runtime for AArch64, which the tests run under qemu. They do not time it.
if(NOT TENWELD_RUNTIME_ONLY AND EXISTS /usr/aarch64-linux-gnu/include/c++)
  include(ExternalProject)
  set(folder "${PROJECT_BINARY_DIR}/aarch64")
  ExternalProject_Add(tenweld_runtime_aarch64
    SOURCE_DIR "${PROJECT_SOURCE_DIR}" PREFIX "${folder}" BINARY_DIR "${folder}/build"
    CMAKE_ARGS --toolchain "${PROJECT_SOURCE_DIR}/tools/libraries/aarch64-linux-gnu.cmake"
      --log-level=WARNING "-DCMAKE_INSTALL_PREFIX=${folder}/installed"
      -DCMAKE_INSTALL_MESSAGE=NEVER -DCMAKE_CXX_FLAGS_RELEASE=-O1
      -DTENWELD_RUNTIME_ONLY=ON -DTENWELD_BUILD_TESTS=OFF -DTENWELD_WERROR=${TENWELD_WERROR}
    BUILD_ALWAYS ON)
endif()
