// The dialect's scalar functions, with the meaning that `tw.map` gives them.

#pragma once

#include "codegen/emit/Val.h"

namespace tw::emit {

/// An integer division by zero gives some value; reporting it is the caller's job.
Val applyFn(Fn fn, ArrayRef<Val> operands, DType result);
/// For a function whose result has its operands' type, as a reduction's has.
inline Val applyFn(Fn fn, Val lhs, Val rhs) { return applyFn(fn, {lhs, rhs}, lhs.dtype()); }

/// Rounds towards minus infinity. For integers, and a divisor that is neither 0 nor -1.
Val floorDivide(Val lhs, Val rhs);

} // namespace tw::emit
