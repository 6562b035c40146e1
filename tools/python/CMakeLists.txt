find_package(Python 3.10 COMPONENTS Interpreter Development.Module NumPy)

set(has_nanobind OFF)
if(Python_FOUND)
  execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(nanobind_ROOT)
    set(has_nanobind ON)
  endif()
endif()
option(TENWELD_BUILD_PYTHON "Build the Python package" ${has_nanobind})
if(NOT TENWELD_BUILD_PYTHON)
  return()
endif()
if(NOT has_nanobind)
  message(FATAL_ERROR "TENWELD_BUILD_PYTHON needs a Python with its headers, NumPy and nanobind; "
                      "set Python_EXECUTABLE to one (it is '${Python_EXECUTABLE}')")
endif()
find_package(nanobind CONFIG REQUIRED)

# With <build>/python on PYTHONPATH, the package is importable without being installed.
set(package "${PROJECT_BINARY_DIR}/python/tenweld")
file(MAKE_DIRECTORY "${package}")
file(GLOB sources CONFIGURE_DEPENDS tenweld/*.py tenweld/*.pyi tenweld/py.typed)
foreach(source IN LISTS sources)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK "${source}" "${package}/${name}" SYMBOLIC)
endforeach()

nanobind_add_module(tenweld_python NOMINSIZE NB_DOMAIN tenweld NB_SUPPRESS_WARNINGS
  Binding.cpp Borrowed.cpp Graph.cpp Machine.cpp Model.cpp NumPy.cpp Outputs.cpp Tensors.cpp
  Transforms.cpp)
target_link_libraries(tenweld_python PRIVATE tenweld_shared Python::NumPy)
set_target_properties(tenweld_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY "${package}" INSTALL_RPATH "$ORIGIN")

if(SKBUILD)
  install(TARGETS tenweld_python tenweld_shared LIBRARY DESTINATION tenweld COMPONENT python)
endif()
