# The archive for C and C++ users, which `cpack` makes of all that `cmake --install` installs.
# The wheel's files are in tools/python.

foreach(component libraries tools)
  install(FILES "${PROJECT_SOURCE_DIR}/LICENSE" "${PROJECT_SOURCE_DIR}/NOTICE"
    DESTINATION "${CMAKE_INSTALL_DATADIR}/doc/tenweld" COMPONENT ${component})
endforeach()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_PACKAGE_NAME tenweld)
  if(TENWELD_RUNTIME_ONLY)
    set(CPACK_PACKAGE_NAME tenweld-runtime)
  endif()
  set(CPACK_SYSTEM_NAME linux-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_GENERATOR TXZ)
  set(CPACK_MONOLITHIC_INSTALL ON)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_THREADS 0)
  include(CPack)
endif()
