cmake_minimum_required(VERSION 3.25)

# Clang with a precompiled header builds a pass about ten times faster than GCC does.
if(NOT DEFINED CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX} AND NOT CMAKE_TOOLCHAIN_FILE)
  find_program(TENWELD_CLANGXX clang++-22)
  find_program(TENWELD_CLANG clang-22)
  if(TENWELD_CLANGXX AND TENWELD_CLANG)
    set(CMAKE_CXX_COMPILER "${TENWELD_CLANGXX}")
    set(CMAKE_C_COMPILER "${TENWELD_CLANG}")
  endif()
endif()

project(Tenweld VERSION 0.1.0 LANGUAGES NONE)

option(TENWELD_BUILD_TESTS "Build the unit tests and configure lit" ${PROJECT_IS_TOP_LEVEL})
option(TENWELD_RUNTIME_ONLY "Build only libtenweld_runtime, which needs no LLVM" OFF)
option(TENWELD_WERROR "Treat compiler warnings as errors" OFF)
set(TENWELD_PACKAGING_PREFIX "" CACHE PATH
  "An environment of tools/packages/environment.yml, to build for newer Pythons and an older glibc")

set(TENWELD_DEBIAN_LLVM /usr/lib/llvm-22)
include(tools/packages/CheckRequirements.cmake)
enable_language(C CXX)
include(GNUInstallDirs)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

find_program(TENWELD_CCACHE ccache)
if(TENWELD_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER "${CMAKE_COMMAND}" -E env
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
      "${TENWELD_CCACHE}")
endif()

add_compile_options(-Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers
                    -ffunction-sections -fdata-sections $<$<BOOL:${TENWELD_WERROR}>:-Werror>)
add_link_options(LINKER:--gc-sections LINKER:--as-needed)
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  add_compile_options("SHELL:-Xclang -fno-pch-timestamp")
  add_link_options(-fuse-ld=lld)
else()
  # Such a symbol could not be made local in the static runtime.
  add_compile_options(-fno-gnu-unique)
endif()

find_package(fmt REQUIRED)
find_package(Threads REQUIRED)

include_directories("${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/include")

# tenweld_part(<folders>...): the archive of a top-level folder, such as tenweld_ir, made of the
# given folders below it.
function(tenweld_part)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME part)
  add_library(tenweld_${part} STATIC)
  foreach(folder IN LISTS ARGN)
    add_subdirectory(${folder})
    string(REPLACE / _ name ${folder})
    target_link_libraries(tenweld_${part} PUBLIC tenweld_${part}_${name})
  endforeach()
endfunction()

# tenweld_folder(MAY_INCLUDE <folders>...): compiles the current folder as a target that is named
# for its path, such as tenweld_ir_expr, and sets `folder` to that name. A subfolder without a
# CMakeLists.txt belongs to it. Its files may include only headers of the listed folders, which
# test/test_layering.py checks.
function(tenweld_folder)
  cmake_parse_arguments(PARSE_ARGV 0 ARG "" "" "MAY_INCLUDE;EXCEPT")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.cpp)
  file(GLOB others RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */CMakeLists.txt)
  list(TRANSFORM others REPLACE CMakeLists.txt "")
  foreach(other IN LISTS others ARG_EXCEPT)
    list(FILTER sources EXCLUDE REGEX "^${other}")
  endforeach()

  file(RELATIVE_PATH path "${PROJECT_SOURCE_DIR}" "${CMAKE_CURRENT_SOURCE_DIR}")
  set(targets ${path} ${ARG_MAY_INCLUDE})
  list(TRANSFORM targets REPLACE / _)
  list(TRANSFORM targets PREPEND tenweld_)
  list(POP_FRONT targets name)
  add_library(${name} OBJECT ${sources})
  target_link_libraries(${name} PUBLIC ${targets})
  if(NOT path MATCHES "^runtime/")
    tenweld_compiler_options(${name})
  else()
    target_precompile_headers(${name} REUSE_FROM tenweld_runtime_pch)
  endif()
  set(folder ${name} PARENT_SCOPE)
endfunction()

# tenweld_precompile(<target> <headers>...): a precompiled header for other targets to reuse.
function(tenweld_precompile target)
  file(CONFIGURE OUTPUT Precompiled.cpp CONTENT "")
  add_library(${target} STATIC "${CMAKE_CURRENT_BINARY_DIR}/Precompiled.cpp")
  target_precompile_headers(${target} PRIVATE ${ARGN})
endfunction()

# Gives <target> the options and the precompiled header that the whole compiler shares. That code
# spends its time inside LLVM, so it is built for a quick rebuild rather than for speed.
function(tenweld_compiler_options target)
  target_link_libraries(${target} PUBLIC tenweld_mlir)
  # A program, too, must be built as the precompiled header was.
  target_compile_options(${target} PRIVATE -fPIC $<$<CONFIG:Release>:-O1>)
  target_precompile_headers(${target} REUSE_FROM tenweld_pch)
endfunction()

# Tenweld links LLVM statically, but Debian's MLIR archives name the shared libLLVM as their
# dependency. tenweld_link_llvm(<target> MLIR <archives>... LLVM <components>...) names the
# archives themselves.
function(tenweld_link_llvm target)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "MLIR;LLVM")
  set(pending ${ARG_MLIR})
  set(archives "")
  while(pending)
    list(POP_FRONT pending library)
    if(library MATCHES "^MLIR." AND TARGET ${library} AND NOT library IN_LIST archives)
      get_target_property(type ${library} TYPE)
      if(type STREQUAL "STATIC_LIBRARY")
        list(APPEND archives ${library})
      endif()
      get_target_property(dependencies ${library} INTERFACE_LINK_LIBRARIES)
      list(APPEND pending ${dependencies})
    endif()
  endwhile()
  list(TRANSFORM archives REPLACE "(.+)" "$<TARGET_FILE:\\1>")
  list(JOIN archives "," archives)
  llvm_map_components_to_libnames(components ${ARG_LLVM})
  target_link_libraries(${target} PUBLIC "-Wl,--start-group,${archives},--end-group" ${components})
endfunction()

add_subdirectory(runtime)
if(NOT TENWELD_RUNTIME_ONLY)
  find_package(MLIR 22.1 REQUIRED CONFIG HINTS "${TENWELD_DEBIAN_LLVM}")
  # A wheel may rely on the system's zlib, but not on its zstd.
  if(TARGET zstd::libzstd_static)
    get_target_property(libraries LLVMSupport INTERFACE_LINK_LIBRARIES)
    list(TRANSFORM libraries REPLACE "zstd::libzstd_shared" "zstd::libzstd_static")
    set_target_properties(LLVMSupport PROPERTIES INTERFACE_LINK_LIBRARIES "${libraries}")
  endif()
  add_subdirectory(ir)
  add_subdirectory(passes)
  add_subdirectory(codegen)
endif()
add_subdirectory(tools)
if(TENWELD_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
