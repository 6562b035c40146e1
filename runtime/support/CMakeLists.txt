# Failures, cancellation, and the system's files, memory, threads and shared libraries.
tenweld_folder()
target_link_libraries(${folder} PUBLIC fmt::fmt-header-only Threads::Threads ${CMAKE_DL_LIBS})
