# What the generators of all targets are written with: typed values, loops, math functions, and the
# evaluation of a kernel's formula.
tenweld_folder(MAY_INCLUDE ir passes/target runtime/core)
