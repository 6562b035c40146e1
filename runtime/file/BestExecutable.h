// Which of a file's executables a device takes.

#pragma once

#include "runtime/core/Gpu.h"
#include "runtime/cpu/Cpu.h"
#include "runtime/file/Format.h"

namespace tw::rt {

/// The executable that suits the device best, or null if it can run none.
const Executable *bestExecutable(const Package &package, const Cpu &cpu);
const Executable *bestExecutable(const Package &package, const GpuInfo &gpu);

} // namespace tw::rt
