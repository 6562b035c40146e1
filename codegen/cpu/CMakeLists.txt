# The generator of each CPU schedule, and the x86 and AArch64 back ends.
tenweld_folder(MAY_INCLUDE ir passes/target passes/kernels passes/tiling
               runtime/cpu codegen/executable codegen/emit
  codegen/llvm)
tenweld_link_llvm(${folder} LLVM AArch64AsmParser AArch64CodeGen AArch64Desc AArch64Info
  X86AsmParser X86CodeGen X86Desc X86Info)
