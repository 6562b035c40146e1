// The part of --tw-merge-kernels that turns sizes into parameters.

#pragma once

#include "ir/dialect/Dialect.h"

namespace tw {

/// Makes kernels equal that differ only in which of the steps' dimensions they use, or in where
/// they start in their buffers. Each launch then gives those numbers.
void passSizesAsParameters(ModuleOp module);

} // namespace tw
