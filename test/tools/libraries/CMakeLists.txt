add_executable(tenweld-many-threads ManyThreads.cpp)
target_link_libraries(tenweld-many-threads PRIVATE Tenweld::runtime_static)
target_compile_options(tenweld-many-threads PRIVATE $<$<CONFIG:Release>:-O1>)

# The runtime for AArch64, which the tests run under qemu. They do not time it.
if(NOT TENWELD_RUNTIME_ONLY AND EXISTS /usr/aarch64-linux-gnu/include/c++)
  tenweld_other_runtime(aarch64 aarch64-linux-gnu -DCMAKE_CXX_FLAGS_RELEASE=-O1)
endif()
