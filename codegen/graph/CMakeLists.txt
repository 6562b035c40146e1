file(GLOB sources CONFIGURE_DEPENDS *.cpp)
tenweld_compiler_library(tenweld_graph ${sources})
target_link_libraries(tenweld_graph PUBLIC tenweld_jit tenweld_builder tenweld_gradient)
