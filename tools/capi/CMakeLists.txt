# The C functions that need the compiler: compiling a model, and building a graph. They check
# pointers and convert arguments, and leave the work to the front ends and the driver.
tenweld_folder(MAY_INCLUDE ir runtime codegen)

add_library(tenweld_capi STATIC)
target_link_libraries(tenweld_capi PUBLIC ${folder})
