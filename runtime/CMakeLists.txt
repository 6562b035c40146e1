# Loads and runs executables. It knows nothing of the compiler or LLVM, and links only the system's
# libraries. Of all other libraries it uses only the headers.

# These headers take most of each file's time. The whole build goes without, so that it notices a
# missing include.
if(TENWELD_RUNTIME_ONLY)
  file(CONFIGURE OUTPUT Precompiled.cpp CONTENT "")
  add_library(tenweld_runtime_pch OBJECT "${CMAKE_CURRENT_BINARY_DIR}/Precompiled.cpp")
  target_link_libraries(tenweld_runtime_pch PRIVATE fmt::fmt-header-only Threads::Threads)
  target_precompile_headers(tenweld_runtime_pch PRIVATE <fmt/format.h> <algorithm> <atomic> <chrono>
    <deque> <functional> <map> <memory> <mutex> <optional> <span> <string> <vector>)
endif()

tenweld_part(support core cpu gpu gpu/cuda gpu/opencl file api)
# The libraries that are installed are made from this archive, in tools/libraries.
set_target_properties(tenweld_runtime PROPERTIES OUTPUT_NAME tenweld_runtime_internal)
