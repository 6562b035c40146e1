# The libraries that other programs link, and the files that tell CMake and pkg-config about them.
# Each library is made of whole internal archives, and shows nothing but their C API.

include(CMakePackageConfigHelpers)

# Makes <target> known as Tenweld::<name>, both in this build and once it is installed.
function(tenweld_publish target name)
  add_library(Tenweld::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES
    EXPORT_NAME ${name} LINKER_LANGUAGE CXX SOVERSION ${PROJECT_VERSION_MAJOR})
  target_include_directories(${target} INTERFACE
    "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
  install(TARGETS ${target} EXPORT Tenweld COMPONENT libraries
    INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
endfunction()

# tenweld_shared_library(<target> <file name> <archives>...): it exports what the caller's
# Exports.map lists.
function(tenweld_shared_library target name)
  file(CONFIGURE OUTPUT Empty.cpp CONTENT "")
  add_library(${target} SHARED "${CMAKE_CURRENT_BINARY_DIR}/Empty.cpp")
  set(exports "${CMAKE_CURRENT_SOURCE_DIR}/Exports.map")
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} LINK_DEPENDS "${exports}")
  target_link_libraries(${target} PRIVATE ${ARGN})
  if(tenweld_capi IN_LIST ARGN)
    # tools/capi/NoStaticDestructors.cpp says why.
    target_link_options(${target} PRIVATE LINKER:--wrap=__cxa_atexit)
  endif()
  # CMake's own WHOLE_ARCHIVE would link an archive twice if others depend on it too.
  list(TRANSFORM ARGN REPLACE "(.+)" "$<TARGET_FILE:\\1>" OUTPUT_VARIABLE archives)
  list(JOIN archives "," archives)
  target_link_options(${target} PRIVATE "LINKER:--whole-archive,${archives},--no-whole-archive"
    "LINKER:--version-script=${exports}" LINKER:--no-undefined LINKER:-Bsymbolic-functions)
endfunction()

# tenweld_pkg_config(<name> <description> <flags for linking statically>)
function(tenweld_pkg_config name description static_flags)
  set(folder "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig")
  file(RELATIVE_PATH includes "${folder}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
  configure_file(tenweld.pc.in ${name}.pc @ONLY)
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/${name}.pc"
    DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig" COMPONENT libraries)
endfunction()

# tenweld_other_runtime(<name> <toolchain> <CMake arguments>...): builds the runtime alone with a
# toolchain file of this folder, and installs it in <build>/<name>/installed.
function(tenweld_other_runtime name toolchain)
  include(ExternalProject)
  set(folder "${PROJECT_BINARY_DIR}/${name}")
  ExternalProject_Add(tenweld_runtime_${name}
    SOURCE_DIR "${PROJECT_SOURCE_DIR}" PREFIX "${folder}" BINARY_DIR "${folder}/build"
    CMAKE_ARGS --toolchain "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${toolchain}.cmake"
      --log-level=WARNING "-DCMAKE_INSTALL_PREFIX=${folder}/installed" -DCMAKE_INSTALL_MESSAGE=NEVER
      -DTENWELD_RUNTIME_ONLY=ON -DTENWELD_BUILD_TESTS=OFF -DTENWELD_WERROR=${TENWELD_WERROR} ${ARGN}
    BUILD_ALWAYS ON)
endfunction()

if(TENWELD_PACKAGING_PREFIX AND NOT TENWELD_RUNTIME_ONLY)
  tenweld_other_runtime(portable glibc-2.28 "-DTENWELD_PACKAGING_PREFIX=${TENWELD_PACKAGING_PREFIX}")
endif()

tenweld_shared_library(tenweld_runtime_shared tenweld_runtime tenweld_runtime)
tenweld_publish(tenweld_runtime_shared runtime)

# An archive has no list of exports. So this one holds a single object, linked beforehand, in which
# every other symbol is local. With its section groups dissolved, no inline function of fmt or the
# like can be exchanged for the host's version of it.
set(object "${CMAKE_CURRENT_BINARY_DIR}/tenweld_runtime.o")
add_custom_command(OUTPUT "${object}"
  COMMAND "${CMAKE_LINKER}" --relocatable --force-group-allocation -o "${object}"
          --whole-archive $<TARGET_FILE:tenweld_runtime>
  COMMAND "${CMAKE_OBJCOPY}" --wildcard --keep-global-symbol=tw_* "${object}"
          # AddressSanitizer's one flag for the whole program is a common symbol.
          --keep-global-symbol=___asan_globals_registered
  DEPENDS tenweld_runtime VERBATIM)
add_library(tenweld_runtime_static STATIC "${object}")
set_target_properties(tenweld_runtime_static PROPERTIES
  OUTPUT_NAME tenweld_runtime ARCHIVE_OUTPUT_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}")
# By name, because a project in C alone does not know them.
set(system_libraries -lstdc++ -lm -ldl -pthread)
target_link_libraries(tenweld_runtime_static INTERFACE ${system_libraries})
tenweld_publish(tenweld_runtime_static runtime_static)

list(JOIN system_libraries " " static_flags)
tenweld_pkg_config(tenweld_runtime "Loads and runs compiled models" "${static_flags}")

if(NOT TENWELD_RUNTIME_ONLY)
  tenweld_shared_library(tenweld_shared tenweld tenweld_capi tenweld_runtime)
  tenweld_publish(tenweld_shared jit)
  tenweld_pkg_config(tenweld "Compiles and runs models" "")
endif()

install(DIRECTORY "${PROJECT_SOURCE_DIR}/include/" TYPE INCLUDE COMPONENT libraries)

set(package "${CMAKE_INSTALL_LIBDIR}/cmake/Tenweld")
install(EXPORT Tenweld NAMESPACE Tenweld:: FILE TenweldTargets.cmake DESTINATION "${package}"
  COMPONENT libraries)
write_basic_package_version_file(TenweldConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES TenweldConfig.cmake "${CMAKE_CURRENT_BINARY_DIR}/TenweldConfigVersion.cmake"
  DESTINATION "${package}" COMPONENT libraries)
