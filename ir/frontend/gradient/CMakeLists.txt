# Reverse-mode differentiation, which adds the backward ops to a graph.
tenweld_folder(MAY_INCLUDE ir/support ir/expr ir/dialect ir/analysis ir/frontend/builder)
