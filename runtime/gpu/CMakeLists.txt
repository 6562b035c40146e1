# Runs an executable on any GPU, lists the devices, and chooses between a GPU and the CPU.
tenweld_folder(MAY_INCLUDE runtime/support runtime/core runtime/cpu)
