// Taking a vector apart and putting one together, for targets whose lanes are separate registers.

#pragma once

#include "codegen/emit/Val.h"

namespace tw::emit {

/// A scalar, or a null mask, is the same in every lane.
Val laneOf(Val value, int64_t lane);
/// The vector whose lanes are these scalars.
Val fromLanes(int64_t lanes, llvm::function_ref<Val(int64_t)> scalarAt);

} // namespace tw::emit
