// Einstein's summation, as `numpy.einsum` spells it.

#pragma once

#include "ir/frontend/builder/GraphBuilder.h"

namespace tw {

/// The operands are multiplied from left to right, and each label is summed as early as it can be.
/// An axis of size 1 broadcasts.
Expected<Value> einsum(GraphBuilder &graph, StringRef equation, ArrayRef<Value> operands);

} // namespace tw
