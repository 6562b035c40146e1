# What the structure of a kernel or a graph says: whether it is a product or attention, which values
# share memory, and whether a schedule fits. Nothing here changes the IR.
tenweld_folder(MAY_INCLUDE ir/support ir/expr ir/dialect)
