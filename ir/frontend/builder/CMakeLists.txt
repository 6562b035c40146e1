# Builds graphs with checked shapes, and decomposes layers such as norms and attention into ops.
# Every other front end goes through it.
tenweld_folder(MAY_INCLUDE ir/support ir/expr ir/dialect ir/interpreter)
