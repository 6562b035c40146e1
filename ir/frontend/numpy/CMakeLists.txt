# NumPy's function names, type promotion and indexing rules, which every language binding shares.
tenweld_folder(MAY_INCLUDE ir/support ir/expr ir/dialect ir/frontend/builder)
