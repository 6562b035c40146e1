# What people run and link: the C API, the command, the Python package, and their packaging.
add_subdirectory(libraries)
if(NOT TENWELD_RUNTIME_ONLY)
  add_subdirectory(capi)
  add_subdirectory(cli)
  add_subdirectory(opt)
  add_subdirectory(python)
endif()
add_subdirectory(packages)
