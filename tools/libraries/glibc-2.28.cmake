# A toolchain file for an x86-64 runtime that needs only glibc 2.28. The shared library has its own
# copy of libstdc++. TENWELD_PACKAGING_PREFIX names an environment with the packages of
# tools/packages/environment.yml.

list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES TENWELD_PACKAGING_PREFIX)
set(triple x86_64-conda-linux-gnu)
file(GLOB gcc "${TENWELD_PACKAGING_PREFIX}/lib/gcc/${triple}/*")

set(CMAKE_C_COMPILER clang-22)
set(CMAKE_CXX_COMPILER clang++-22)
set(flags "--sysroot=${TENWELD_PACKAGING_PREFIX}/${triple}/sysroot --gcc-install-dir=${gcc}")
set(CMAKE_C_FLAGS_INIT "--target=${triple} ${flags} -idirafter /usr/include")
set(CMAKE_CXX_FLAGS_INIT "${CMAKE_C_FLAGS_INIT}")
foreach(kind EXE SHARED)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-fuse-ld=lld -static-libstdc++ -static-libgcc")
endforeach()

# The runtime uses only the headers of other libraries, so this machine's packages serve.
list(APPEND CMAKE_PREFIX_PATH /usr/lib/x86_64-linux-gnu/cmake)
