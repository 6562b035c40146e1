// What LLVM made of a set of kernels, kept on disk for later processes.
//
// Weights are not kept: each miss would have to write them, and each hit to check them. Code never
// holds them, so a compilation packs its own model's, and models that differ only in their weights
// share an entry.

#pragma once

#include "ir/dialect/Dialect.h"
#include "passes/target/Target.h"

namespace tw {

/// Object files, or a GPU's one image.
using Artifacts = std::vector<std::string>;

/// The result of `compile` for the scheduled kernels of `module`, from the cache if it is there. It
/// must depend on nothing else but `symbols`, `target` and what `more` describes.
///
/// Any number of threads and processes may share the folder. Trouble with it only means compiling.
/// TENWELD_CACHE_DIR and TENWELD_CACHE_MB are read on each call.
Expected<Artifacts> compileCached(ModuleOp module, ArrayRef<std::string> symbols,
                                  const Target &target,
                                  llvm::function_ref<Expected<Artifacts>()> compile,
                                  StringRef more = {});

} // namespace tw
