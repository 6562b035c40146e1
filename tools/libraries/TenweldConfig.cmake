# find_package(Tenweld [COMPONENTS <name>...]) defines Tenweld::<name> for each that is installed:
#
#   runtime, runtime_static   the library that loads and runs models
#   jit                       the same, with the compiler
#   tenweld                   the command

include("${CMAKE_CURRENT_LIST_DIR}/TenweldTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/TenweldCommand.cmake" OPTIONAL)

foreach(_tenweld_component IN LISTS Tenweld_FIND_COMPONENTS)
  if(TARGET Tenweld::${_tenweld_component})
    set(Tenweld_${_tenweld_component}_FOUND TRUE)
  elseif(Tenweld_FIND_REQUIRED_${_tenweld_component})
    set(Tenweld_FOUND FALSE)
    set(Tenweld_NOT_FOUND_MESSAGE "this installation has no component ${_tenweld_component}")
  endif()
endforeach()
