# The interface of runtime/core/Gpu.h on CUDA's driver.
tenweld_folder(MAY_INCLUDE runtime/support runtime/core)
