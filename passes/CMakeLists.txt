# The passes, which turn a graph into scheduled kernels and a list of launches.
tenweld_part(target pipeline simplify kernels fusion tiling)
