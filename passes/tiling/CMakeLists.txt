# Chooses a schedule for each kernel, from formulas over the description of the target.
tenweld_folder(MAY_INCLUDE ir passes/target passes/pipeline passes/kernels)
