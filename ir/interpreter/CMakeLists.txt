# Evaluates any graph or kernel slowly and plainly. Tests compare with it, and passes fold with it.
tenweld_folder(MAY_INCLUDE ir/support ir/expr ir/dialect ir/analysis)
