// The `tenweld` program as a function, so that the Python package can keep it in the library that
// has LLVM already.

#pragma once

/// Does all that `main` does. It may end the process, so nothing but `main` calls it.
extern "C" [[gnu::visibility("default")]] int tenweldMain(int argc, char **argv);
