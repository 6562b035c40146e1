# The interface of runtime/core/Gpu.h on OpenCL's loader.
tenweld_folder(MAY_INCLUDE runtime/support runtime/core)

find_path(TENWELD_OPENCL_HEADERS CL/cl.h REQUIRED)
target_include_directories(${folder} SYSTEM PUBLIC "${TENWELD_OPENCL_HEADERS}")
