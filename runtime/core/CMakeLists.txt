# The executable, what a call does on every device, and the interface that a GPU's driver
# implements.
tenweld_folder(MAY_INCLUDE runtime/support)
