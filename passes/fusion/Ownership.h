// Copies for the values that must have memory to themselves.

#pragma once

#include "ir/dialect/Dialect.h"

namespace tw::fusion {

/// Afterwards each of these is the only use of a kernel's result, or of a loop's own memory:
///   - an output, which the caller gives a buffer, and what a loop or a branch yields, though a
///     kernel may read either too; an output is also written after the graph's last step;
///   - what a scatter writes into, and what a loop starts to carry, since they overwrite it.
/// A copy costs nothing where the work that makes its input joins its kernel.
void copySharedValues(mlir::Block &body);

} // namespace tw::fusion
