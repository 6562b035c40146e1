# Errors, element types, host tensors, the bytes of weights, and reading and writing files.
tenweld_folder()
target_link_options(${folder} INTERFACE LINKER:--wrap=malloc LINKER:--undefined=__wrap_malloc)
