// Conversions of f16 and bf16, which the generated code holds as 16-bit integers. `convert` is
// their public face. They keep NaN, infinities and denormals, and round to nearest, ties to even.

#pragma once

#include "codegen/emit/Val.h"

namespace tw::emit {

/// To f32, exactly.
Val widenHalf(Val half);
/// From f32 or f64, with one rounding.
Val roundToHalf(Val value, DType dtype);

} // namespace tw::emit
