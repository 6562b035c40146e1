// Shows kernels by name in profilers and debuggers. Those read symbols from the files that a
// process has loaded, so the code is written as a shared library and loaded from there.

#pragma once

#include "runtime/core/Executable.h"
#include "runtime/support/Mapping.h"

namespace tw::rt {

/// The environment variable that asks for this, and names the folder for the libraries.
constexpr const char *symbolsVariable = "TENWELD_SYMBOLS";

/// Gives an executable copy of `code`. The library stays in `folder` after the process has ended,
/// which is when `perf report` reads it.
FailureOr<Mapping> loadWithNames(const MachineCode &code, const char *folder);

} // namespace tw::rt
