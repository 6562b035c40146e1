// Emits the body of a `tw.apply`, for a scalar or for all lanes of a vector at once.

#pragma once

#include "codegen/emit/Frame.h"

namespace tw::emit {

/// A lane whose `mask` is clear takes no branch, enters no loop and reports no fault. A null mask
/// means all lanes.
Val applyFunction(const Frame &frame, ApplyOp op, ArrayRef<Val> arguments, Val mask);

} // namespace tw::emit
