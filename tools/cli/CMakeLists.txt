# The `tenweld` command. It runs models through the C API, as any other program would, and looks
# inside the compiler only to explain and check.
tenweld_folder(MAY_INCLUDE ir passes runtime codegen tools/capi EXCEPT Main.cpp Start.cpp)

find_package(CLI11 REQUIRED)
find_package(ZLIB REQUIRED)
# Static, so that the program needs no library that LLVM does not.
find_library(TENWELD_MINIZIP libminizip.a REQUIRED)

# The page of `tenweld explain`, as a string literal.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
  page/Page.css page/Page.html page/Page.js)
file(READ page/Page.css style)
file(READ page/Page.js script)
file(READ page/Page.html page)
string(CONFIGURE "${page}" page @ONLY)
file(CONFIGURE OUTPUT Page.inc CONTENT [[R"page(@page@)page"]] @ONLY)

add_library(tenweld_cli STATIC)
target_link_libraries(tenweld_cli PUBLIC ${folder} tenweld_capi
  PRIVATE "${TENWELD_MINIZIP}" ZLIB::ZLIB)

# The parser sees nothing of the compiler, so it is built without the precompiled header.
add_library(tenweld_main STATIC Main.cpp)
target_link_libraries(tenweld_main PRIVATE tenweld_cli CLI11::CLI11)
target_compile_options(tenweld_main PRIVATE $<$<CONFIG:Release>:-O1>)

add_executable(tenweld Start.cpp)
target_link_libraries(tenweld PRIVATE tenweld_main)

install(TARGETS tenweld EXPORT TenweldCommand COMPONENT tools)
install(EXPORT TenweldCommand NAMESPACE Tenweld:: COMPONENT tools
  DESTINATION "${CMAKE_INSTALL_LIBDIR}/cmake/Tenweld")
