# Generates tokens: it feeds a decoder's inputs by their names, and keeps its cache in a state.
tenweld_folder(MAY_INCLUDE runtime/support runtime/core)
