// Finds the sums of products that must keep their plain form.

#pragma once

#include "ir/Dialect.h"

namespace tw::tiling {

/// The kernels with a product whose result is later rounded, compared, or given to a function that
/// is undefined below zero. A plain sum of small integers is exact in any order, and one of
/// positive terms is not negative. Programs that count pixels rely on that, and Winograd's method
/// keeps neither.
llvm::DenseSet<Operation *> findFragileSums(ModuleOp module);

} // namespace tw::tiling
