// From a planned launch list to the runtime's executable.

#pragma once

#include "codegen/executable/KernelPlan.h"
#include "ir/dialect/Dialect.h"
#include "runtime/core/Executable.h"

namespace tw {

/// Copies or packs the weights. `plans` has each of the module's kernels by name, and each
/// `LaunchGroup` by its key. The launches name their entries; the caller adds the code.
Expected<rt::Executable> buildExecutable(GraphOp graph, const llvm::StringMap<KernelPlan> &plans);

} // namespace tw
