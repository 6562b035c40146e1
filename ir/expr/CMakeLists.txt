# Integer expressions over named dimensions and loop indices, and what can be proved about them.
tenweld_folder(MAY_INCLUDE ir/support)
