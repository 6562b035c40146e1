// Running an executable's image on a GPU.

#pragma once

#include "runtime/Program.h"

namespace tw::rt {

/// Loads the image and uploads the weights. The program keeps no copy of them. All the programs
/// that share a workspace must be on one GPU.
Failure loadOnGpu(Gpu &gpu, const Executable &executable, ProgramRef &program);

/// The error for a fault whose `site` counts through all of the executable's launches.
Failure failureOnGpu(Fault fault, const Executable &executable);

} // namespace tw::rt
