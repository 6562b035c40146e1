// Functions of one element that are formulas over the dialect's. Each keeps its relative accuracy
// near zero, and overflows only where its result does. They are meant for f32 and f64.

#pragma once

#include "ir/frontend/builder/Formula.h"

namespace tw {

inline Formula expm1(const Formula &x) { return Formula::map(Fn::Expm1, {x}); }
inline Formula log1p(const Formula &x) { return Formula::map(Fn::Log1p, {x}); }
inline Formula atan(const Formula &x) { return Formula::map(Fn::Atan, {x}); }

/// -1 or 1, of any type of number. A zero or a NaN stays as it is.
Formula sign(const Formula &x);

/// The operand of a `min` or a `max` that gets the whole gradient where the two are equal. An op
/// says so in its attribute `tw.tie`, which only the gradient heeds.
enum class TieWinner : uint8_t { First, Second };
/// Nothing if the operands share a tie.
Expected<std::optional<TieWinner>> tieWinnerOf(MapOp extreme);

/// `max(x, 0)`, whose slope at 0 is 0.
Formula relu(const Formula &x);
/// `max(x, low)` and `min(x, high)`. At the bound `x` gets the whole gradient, as in PyTorch.
Formula clipBelow(const Formula &x, const Operand &low);
Formula clipAbove(const Formula &x, const Operand &high);
/// Both. If the bounds cross, the upper one wins.
Formula clip(const Formula &x, const Operand &low, const Operand &high);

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
/// `x` above zero, and elsewhere `x * slope`.
Formula leakyRelu(const Formula &x, const Operand &slope);
/// `x` above zero, and elsewhere `alpha * (exp(x) - 1)`.
Formula elu(const Formula &x, double alpha);
/// `alpha * x + beta`, kept between 0 and 1. Its slope at both corners is 0.
Formula hardSigmoid(const Formula &x, double alpha, double beta);

} // namespace tw
