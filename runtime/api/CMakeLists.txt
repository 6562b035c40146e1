# The C functions of tenweld/runtime.h, tenweld/generate.h and tenweld/opencl.h.
tenweld_folder(MAY_INCLUDE runtime/support runtime/core runtime/cpu runtime/gpu runtime/gpu/opencl
  runtime/file runtime/generation)
target_compile_definitions(${folder} PRIVATE TENWELD_VERSION="${PROJECT_VERSION}")
