// Functions of one element that are formulas over the dialect's. Each keeps its relative accuracy
// near zero, and overflows only where its result does. They are meant for f32 and f64.

#pragma once

#include "ir/builder/Formula.h"

namespace tw {

inline Formula expm1(const Formula &x) { return Formula::map(Fn::Expm1, {x}); }
inline Formula log1p(const Formula &x) { return Formula::map(Fn::Log1p, {x}); }
inline Formula atan(const Formula &x) { return Formula::map(Fn::Atan, {x}); }

/// -1 or 1, of any type of number. A zero or a NaN stays as it is.
Formula sign(const Formula &x);

Formula tan(const Formula &x);
Formula asin(const Formula &x);
Formula acos(const Formula &x);
Formula sinh(const Formula &x);
Formula cosh(const Formula &x);
Formula asinh(const Formula &x);
Formula acosh(const Formula &x);
Formula atanh(const Formula &x);

/// `log(1 + exp(x))`
Formula softplus(const Formula &x);
/// `x`, or `alpha * (exp(x) - 1)` below zero.
Formula elu(const Formula &x, double alpha);
/// `alpha * x + beta`, kept between 0 and 1.
Formula hardSigmoid(const Formula &x, double alpha, double beta);

} // namespace tw
