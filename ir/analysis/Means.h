// Recognises a mean, which the IR spells as a sum and a division.

#pragma once

#include "ir/dialect/Dialect.h"

namespace tw {

/// The number of elements that each result of `op` reduces.
Expr reducedCount(ReduceOp op);

/// The sum of floats that `op` divides by its number of elements, or multiplies by the reciprocal
/// of that, or else null. There may be reshapes between the two.
ReduceOp sumBehindMean(Operation *op);

} // namespace tw
