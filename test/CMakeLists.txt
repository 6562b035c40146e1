find_package(GTest REQUIRED)
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)

file(GLOB_RECURSE unit_tests CONFIGURE_DEPENDS *Test.cpp)
file(GLOB_RECURSE runtime_tests CONFIGURE_DEPENDS runtime/*Test.cpp)
list(REMOVE_ITEM unit_tests ${runtime_tests})

if(runtime_tests AND TARGET tenweld_runtime)
# Linking these without LLVM shows that the runtime needs none.
add_executable(tenweld-runtime-tests ${runtime_tests})
target_link_libraries(tenweld-runtime-tests PRIVATE tenweld_runtime GTest::gmock_main)
target_compile_options(tenweld-runtime-tests PRIVATE -O1)
add_test(NAME runtime COMMAND tenweld-runtime-tests)
endif()

if(unit_tests)
add_executable(tenweld-unit-tests ${unit_tests})
tenweld_compiler_options(tenweld-unit-tests)
target_link_libraries(tenweld-unit-tests PRIVATE tenweld_ir tenweld_cli GTest::gmock_main
  $<TARGET_NAME_IF_EXISTS:tenweld_interpreter> $<TARGET_NAME_IF_EXISTS:tenweld_onnx> $<TARGET_NAME_IF_EXISTS:tenweld_jit>)
add_test(NAME unit COMMAND tenweld-unit-tests)
endif()

configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
add_test(NAME lit COMMAND "${Python_EXECUTABLE}" "${LLVM_TOOLS_BINARY_DIR}/lit" -sv
                          "${CMAKE_CURRENT_BINARY_DIR}")
