// What tells this build of the compiler from any other.

#pragma once

#include "llvm/ADT/StringRef.h"

namespace tw {

/// The linker's hash of the program or library that holds the compiler, and so of its LLVM too.
/// Empty if it was linked without --build-id.
llvm::StringRef buildId();

} // namespace tw
