// Elementary functions as inline vector code, for f32 and f64. They call nothing, keep denormals,
// treat NaN and infinity as C does, and stay within 4 ULP.

#pragma once

#include "codegen/emit/Val.h"

namespace tw::emit {

Val exp(Val x);
/// `exp` for an `x` that is at most zero or NaN. A result below the smallest normal number may be
/// zero, which makes it cheaper. It is exactly 1 at zero, and 0 at minus infinity.
Val expOfNonPositive(Val x);
Val expm1(Val x);
Val log(Val x);
Val log1p(Val x);
Val tanh(Val x);
Val erf(Val x);
Val sigmoid(Val x);
Val sin(Val x);
Val cos(Val x);
Val atan(Val x);
Val pow(Val x, Val y);
/// C's `fmod`, which is exact.
Val fmod(Val x, Val y);

} // namespace tw::emit
