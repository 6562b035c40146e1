// Runs the passes, with the aids for finding a fault that the environment asks for.

#pragma once

#include "ir/dialect/Dialect.h"
#include "passes/target/Target.h"

namespace tw {

/// A list of optimisations to turn off, and a folder for the IR after each pass.
constexpr const char *disableVariable = "TENWELD_DISABLE";
constexpr const char *dumpVariable = "TENWELD_DUMP_IR";

struct PassOptions {
  /// Leaves a simplified graph rather than scheduled kernels.
  bool stopsBeforeFusion = false;
  /// Skips the passes before fusion, which the module has been through.
  bool startsAtFusion = false;
  /// Has fusion leave its notes on the launches.
  bool takesNotes = false;
  /// `pass` is the name that `tenweld-opt` knows it by.
  llvm::function_ref<void(StringRef pass)> afterPass;
};

/// Rewrites `module` in place, and then calls `finish`. If either meets an internal error, the
/// module as it was given is saved in a file, which the error names.
Error runPasses(ModuleOp module, const Target &target, const PassOptions &options,
                llvm::function_ref<Error()> finish = nullptr);

/// The passes before fusion and their options, as text. Targets for which it is the same can share
/// a simplified graph.
std::string describeSimplifying(const Target &target);

} // namespace tw
