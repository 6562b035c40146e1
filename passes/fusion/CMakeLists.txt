# Decides which ops share a kernel, and builds those kernels.
tenweld_folder(MAY_INCLUDE ir passes/target passes/pipeline passes/kernels)
