# The description of a processor or a GPU that passes and generators work from.
tenweld_folder(MAY_INCLUDE ir)
tenweld_link_llvm(${folder} LLVM TargetParser)
