# Loads and runs executables. It knows nothing of the compiler or LLVM, and links only the system's
# libraries. Of all other libraries it uses only the headers.

# Parsing fmt takes most of each file's time, and nearly every file includes it.
tenweld_precompile(tenweld_runtime_pch <fmt/format.h>)
target_link_libraries(tenweld_runtime_pch PRIVATE fmt::fmt-header-only Threads::Threads)

tenweld_part(support core cpu gpu gpu/cuda gpu/opencl file generation api)
# The libraries that are installed are made from this archive, in tools/libraries.
set_target_properties(tenweld_runtime PROPERTIES OUTPUT_NAME tenweld_runtime_internal)
