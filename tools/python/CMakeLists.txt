# The Python package in tenweld/, and its extension module. The extension may include only the
# public headers, so that it can be rebuilt for another Python on a machine without LLVM.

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
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}"
  *.py *.pyi py.typed)
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH parent)
  file(MAKE_DIRECTORY "${package}/../${parent}")
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/${source}" "${package}/../${source}" SYMBOLIC)
endforeach()

# The package holds LLVM once: in a private library that is both libtenweld and the command. The
# extension module and the command's launcher are thin.
tenweld_shared_library(tenweld_bundle tenweld_bundle tenweld_main tenweld_capi tenweld_runtime)
set_target_properties(tenweld_bundle PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}")

add_executable(tenweld_launcher ../cli/Start.cpp)
target_link_libraries(tenweld_launcher PRIVATE tenweld_bundle)
set_target_properties(tenweld_launcher PROPERTIES
  OUTPUT_NAME tenweld RUNTIME_OUTPUT_DIRECTORY "${package}/bin" INSTALL_RPATH "$ORIGIN/..")

# tenweld_extension(<target>): makes a module the package's extension.
function(tenweld_extension target)
  target_link_libraries(${target} PRIVATE tenweld_bundle)
  target_include_directories(${target} SYSTEM PRIVATE ${Python_NumPy_INCLUDE_DIRS})
  add_dependencies(${target} tenweld_launcher)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY "${package}" INSTALL_RPATH "$ORIGIN"
    BUILD_WITH_INSTALL_RPATH ON)
  # Unlike an RPATH, a RUNPATH hides the interpreter's own libraries. Under conda it would bring in
  # the system's libstdc++, which is too old for the packages that are imported later.
  target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
endfunction()

file(GLOB bindings CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(tenweld_python NOMINSIZE NB_DOMAIN tenweld NB_SUPPRESS_WARNINGS ${bindings})
tenweld_extension(tenweld_python)

# The same for the stable ABI of Python 3.12 and later. nanobind's own function serves only the
# interpreter that CMake has found.
if(TENWELD_PACKAGING_PREFIX)
  add_library(tenweld_python_abi3 MODULE ${bindings} "${NB_DIR}/src/nb_combined.cpp")
  tenweld_extension(tenweld_python_abi3)
  set_target_properties(tenweld_python_abi3 PROPERTIES
    PREFIX "" SUFFIX .abi3.so EXPORT_COMPILE_COMMANDS OFF)
  target_include_directories(tenweld_python_abi3 SYSTEM PRIVATE "${NB_DIR}/include"
    "${NB_DIR}/ext/robin_map/include" "${TENWELD_PACKAGING_PREFIX}/include/python3.12")
  target_compile_definitions(tenweld_python_abi3 PRIVATE
    Py_LIMITED_API=0x030C0000 NB_DOMAIN=tenweld NB_COMPACT_ASSERTIONS)
  target_compile_options(tenweld_python_abi3 PRIVATE -fno-strict-aliasing)
  set_source_files_properties("${NB_DIR}/src/nb_combined.cpp" PROPERTIES COMPILE_OPTIONS -w)
  install(TARGETS tenweld_python_abi3 DESTINATION tenweld COMPONENT abi3 EXCLUDE_FROM_ALL)
endif()

# The files of a wheel. They are installed only when asked for by name.
set(in_wheel COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS tenweld_python tenweld_bundle DESTINATION tenweld ${in_wheel})
install(TARGETS tenweld_launcher DESTINATION tenweld/bin ${in_wheel})
install(FILES _tenweld_command.py DESTINATION . ${in_wheel})
install(DIRECTORY tenweld DESTINATION . ${in_wheel} PATTERN __pycache__ EXCLUDE)
