// Lets a state keep a growing tensor in one place, with room for more rows.

#pragma once

#include "ir/dialect/Dialect.h"

namespace tw::fusion {

/// Finds the outputs that only add rows to an input, and sets the graph's `extends`.
void makeRoom(GraphOp graph);

/// Where each piece of `op` starts. A concat that `makeRoom` has made may leave gaps.
Shape startsOf(ConcatOp op);

} // namespace tw::fusion
