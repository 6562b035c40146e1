# The CUDA back end, which makes PTX, and the generators for tensor cores.
tenweld_folder(MAY_INCLUDE ir passes/target runtime/core codegen/executable codegen/emit
  codegen/llvm codegen/gpu/common)
tenweld_link_llvm(${folder} LLVM NVPTXCodeGen NVPTXDesc NVPTXInfo)
