// From a planned launch list to the runtime's executable.

#pragma once

#include "codegen/KernelPlan.h"
#include "ir/Dialect.h"
#include "runtime/Executable.h"

namespace tw {

/// Copies or packs the weights. `plans` has each of the module's kernels by name. The launches name
/// their entries; the caller adds the code.
Expected<rt::Executable> buildExecutable(GraphOp graph, const llvm::StringMap<KernelPlan> &plans);

} // namespace tw
