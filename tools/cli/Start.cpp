// The `main` of the `tenweld` program, and of the launcher in the Python package.

#include "tools/cli/Main.h"

int main(int argc, char **argv) { return tenweldMain(argc, argv); }
