file(GLOB sources CONFIGURE_DEPENDS *.cpp)
tenweld_compiler_library(tenweld_gradient ${sources})
target_link_libraries(tenweld_gradient PUBLIC tenweld_builder)
