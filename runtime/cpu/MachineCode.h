// Making an executable's machine code callable. It takes no linker and no file.

#pragma once

#include "runtime/core/Program.h"

namespace tw::rt {

/// Copies the code into executable memory. The caller has checked that this processor runs it.
Failure loadOnCpu(Executable executable, ProgramRef &program);

} // namespace tw::rt
