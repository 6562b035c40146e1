// What views, windows and the like assume of their dimensions.

#pragma once

#include "ir/dialect/Dialect.h"

namespace tw::fusion {

/// Once views are offsets, nothing shows what they assumed. So it is checked first, on each call,
/// unless it follows from the forms or from a guard.
void guardViews(GraphOp graph);

} // namespace tw::fusion
