// The tensors and sizes that the command line names.

#pragma once

#include "tools/cli/CompiledModel.h"

namespace tw::cli {

/// What --dim and --bind say.
Expected<Specialization> readSpecialization(const Options &options);

/// What --input says. If there is a seed the model's other inputs are random, and are announced.
Expected<NamedTensors> gatherInputs(const Options &options, const Model &model);

} // namespace tw::cli
