# The generators that all GPUs share, and the interface that a back end provides to them.
tenweld_folder(MAY_INCLUDE ir passes/target runtime/core codegen/executable codegen/emit
  codegen/llvm)
