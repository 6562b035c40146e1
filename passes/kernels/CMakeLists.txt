# The passes that rewrite kernels after fusion, and the plan of their memory.
tenweld_folder(MAY_INCLUDE ir passes/target passes/pipeline)
