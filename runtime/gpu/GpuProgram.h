// Running an executable's image on a GPU.

#pragma once

#include "runtime/core/Program.h"

namespace tw::rt {

/// Loads the image and uploads the weights. The program keeps no copy of them. All the programs
/// that share a workspace must be on one GPU.
Failure loadOnGpu(Gpu &gpu, const Executable &executable, ProgramRef &program);

} // namespace tw::rt
