# From scheduled kernels to an executable, and the driver that runs the whole compiler.
tenweld_part(executable emit llvm cpu gpu/common gpu/cuda gpu/opencl driver)
