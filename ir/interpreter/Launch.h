// Runs a kernel by the meaning of its formulas, whatever its schedule.

#pragma once

#include "ir/dialect/Dialect.h"

namespace tw::interpreter {

/// A load or a store outside its buffer, and an element of a result that no store writes, are
/// mistakes in the kernel: an `ErrorKind::Model`.
Expected<SmallVector<Tensor>> runLaunch(LaunchOp launch, ArrayRef<Tensor> operands,
                                        const DimValues &dims);

} // namespace tw::interpreter
