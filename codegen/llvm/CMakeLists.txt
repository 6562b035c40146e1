# The steps through LLVM: lowering to its IR, optimising, emitting code and linking.
tenweld_folder(MAY_INCLUDE ir passes/target runtime/support runtime/core runtime/cpu)
tenweld_link_llvm(${folder}
  MLIR MLIRArithToLLVM MLIRBuiltinToLLVMIRTranslation MLIRControlFlowToLLVM
       MLIRLLVMToLLVMIRTranslation MLIRSCFToControlFlow
  LLVM FrontendOpenMP JITLink OrcJIT Passes)
