// The commands. `fixed` holds what --dim and --bind say. With --json a command fills `report`,
// which is printed whether or not it then fails.

#pragma once

#include "codegen/driver/Source.h"
#include "tools/cli/Json.h"
#include "tools/cli/Options.h"

namespace tw::cli {

Error compileCommand(const Options &options, const Specialization &fixed, json::Object &report);
Error runCommand(const Options &options, const Specialization &fixed, json::Object &report);
Error checkCommand(const Options &options, const Specialization &fixed, json::Object &report);
Error benchCommand(const Options &options, const Specialization &fixed, json::Object &report);
Error explainCommand(const Options &options, const Specialization &fixed, json::Object &report);
Error infoCommand(const Options &options, json::Object &report);

} // namespace tw::cli
