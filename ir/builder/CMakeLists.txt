file(GLOB sources CONFIGURE_DEPENDS *.cpp)
tenweld_compiler_library(tenweld_builder ${sources})
target_link_libraries(tenweld_builder PUBLIC tenweld_ir PRIVATE tenweld_interpreter)
