// The extra launches of a GPU kernel that has more parameters than the device takes.
// codegen/gpu/common/Parameters.h explains the scheme, and generates the functions.

#pragma once

#include "codegen/executable/KernelPlan.h"
#include "codegen/executable/SizeTable.h"

namespace tw {

/// The launches that run a stage which spills, in order. `launch` is that of the stage's own
/// function, and `bufferBytes` are the sizes of its buffers, of which `inputs` come first.
std::vector<rt::Launch> launchesWithSpill(const KernelPlan::Stage &stage, rt::Launch launch,
                                          ArrayRef<Expr> bufferBytes, unsigned inputs,
                                          const Expr &ownScratchBytes, SizeTable &sizes);

} // namespace tw
