# The passes that rewrite the graph before fusion: folding, layout and arithmetic.
tenweld_folder(MAY_INCLUDE ir passes/target passes/pipeline)
