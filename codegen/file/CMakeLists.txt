# What goes to disk: .twm files, object files and the compile cache.
target_sources(tenweld_codegen PRIVATE
  BuildId.cpp
  CompileCache.cpp
  Embedding.cpp
  WriteFile.cpp
  Writer.cpp)
add_dependencies(tenweld_codegen tenweld_index_header)
# The cache tells builds apart by it.
target_link_options(tenweld_codegen INTERFACE LINKER:--build-id)
