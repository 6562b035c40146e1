// One function for kernels that share a loop over tiles.

#pragma once

#include "codegen/cpu/Generators.h"
#include "ir/analysis/TileLoop.h"

namespace tw::cpu {

/// Defines `entry`, and adds the functions that it calls to `functions`. `symbols` has the
/// positions of the call's dimensions.
KernelPlan emitTileLoop(emit::Emitter &e, const TileLoop &loop, const std::string &entry,
                        const llvm::StringMap<int64_t> &symbols, int64_t cacheBytes,
                        SharedFunctions &functions);

} // namespace tw::cpu
