// The commands. `fixed` holds what --dim and --bind say.

#pragma once

#include "codegen/jit/Source.h"
#include "tools/cli/Options.h"

namespace tw::cli {

Error compileCommand(const Options &options, const Specialization &fixed);
Error runCommand(const Options &options, const Specialization &fixed);
Error checkCommand(const Options &options, const Specialization &fixed);
Error benchCommand(const Options &options, const Specialization &fixed);
Error explainCommand(const Options &options, const Specialization &fixed);
Error infoCommand(const Options &options);

} // namespace tw::cli
