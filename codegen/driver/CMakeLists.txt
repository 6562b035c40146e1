# Runs the whole compiler: the pipeline from a graph to an executable, the JIT model, compiling
# ahead of time, and the compile cache.
tenweld_folder(MAY_INCLUDE ir passes runtime codegen/executable codegen/llvm codegen/cpu
  codegen/gpu/common codegen/gpu/cuda codegen/gpu/opencl)

# The compile cache tells builds apart by their id.
target_link_options(${folder} INTERFACE LINKER:--build-id)
set_source_files_properties(NoUnwinding.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS
  "-fno-exceptions;-fno-asynchronous-unwind-tables;-fno-unwind-tables;-fno-optimize-sibling-calls")
