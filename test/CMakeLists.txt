find_package(GTest REQUIRED)

# A program that links this gets it when it opens libcuda.so.1. It stays out of lib/, where the
# product would find it.
add_library(tenweld_fake_cuda SHARED runtime/gpu/cuda/FakeCuda.cpp)
set_target_properties(tenweld_fake_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/fake-cuda")
target_compile_options(tenweld_fake_cuda PRIVATE $<$<CONFIG:Release>:-O1>)

tenweld_precompile(tenweld_test_pch <fmt/format.h> <gmock/gmock.h>)
target_link_libraries(tenweld_test_pch PRIVATE fmt::fmt-header-only GTest::gmock)
target_compile_options(tenweld_test_pch PRIVATE $<$<CONFIG:Release>:-O1>)

file(GLOB_RECURSE runtime_tests CONFIGURE_DEPENDS runtime/*Test.cpp)
add_executable(tenweld-runtime-tests ${runtime_tests})
target_link_libraries(tenweld-runtime-tests
  PRIVATE tenweld_runtime tenweld_fake_cuda GTest::gmock_main)
target_compile_options(tenweld-runtime-tests PRIVATE -fPIC $<$<CONFIG:Release>:-O1>)
target_precompile_headers(tenweld-runtime-tests REUSE_FROM tenweld_test_pch)
add_test(NAME runtime COMMAND tenweld-runtime-tests)

add_subdirectory(tools/libraries)
if(TENWELD_RUNTIME_ONLY)
  return()
endif()

set(device_tests "${CMAKE_CURRENT_SOURCE_DIR}/codegen/driver/DeviceTest.cpp")
add_executable(tenweld-device-tests ${device_tests})
target_link_libraries(tenweld-device-tests
  PRIVATE tenweld_shared tenweld_fake_cuda GTest::gmock_main)
target_compile_options(tenweld-device-tests PRIVATE -O1)
add_test(NAME device COMMAND tenweld-device-tests)

file(GLOB_RECURSE unit_tests CONFIGURE_DEPENDS *Test.cpp)
list(REMOVE_ITEM unit_tests ${runtime_tests} ${device_tests})
add_executable(tenweld-unit-tests ${unit_tests})
tenweld_compiler_options(tenweld-unit-tests)
target_link_libraries(tenweld-unit-tests PRIVATE tenweld_cli LLVMAsmParser GTest::gmock_main)
add_test(NAME unit COMMAND tenweld-unit-tests)
set_tests_properties(device unit PROPERTIES ENVIRONMENT TENWELD_CACHE_MB=0)

add_subdirectory(fuzz)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
add_test(NAME lit COMMAND "${Python_EXECUTABLE}" "${LLVM_TOOLS_BINARY_DIR}/lit" -sv
                          "${CMAKE_CURRENT_BINARY_DIR}")
