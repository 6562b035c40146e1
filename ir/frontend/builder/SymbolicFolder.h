// The meaning of the graph's ops on small tensors of integer expressions.

#pragma once

#include "ir/frontend/builder/KnownValues.h"

namespace tw {

/// The elements of the result of `op`, unless expressions cannot state them. The result and all
/// operands must have tracked types. A bool is an expression that is 0 or 1.
std::optional<KnownValues::Elements>
foldSymbolically(Operation *op, ArrayRef<KnownValues::Elements> operands, Assumptions &assumptions);

} // namespace tw
