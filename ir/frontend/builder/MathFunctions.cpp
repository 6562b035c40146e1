// Each formula is arranged so that no step subtracts nearly equal numbers, and so that its
// gradient is right at zero too.

#include "ir/frontend/builder/MathFunctions.h"

#include <numbers>

namespace tw {

Formula sign(const Formula &x) {
  // Rounding keeps a zero or a NaN, and has no slope.
  return select(x > 0, 1, select(x < 0, -1, isFloat(dtypeOf(TW_TRY(x))) ? floor(x) : x));
}

constexpr llvm::StringLiteral tieName = "tw.tie";

Expected<std::optional<TieWinner>> tieWinnerOf(MapOp extreme) {
  if (!extreme->hasAttr(tieName))
    return std::nullopt;
  auto winner = extreme->getAttrOfType<mlir::StringAttr>(tieName);
  if (!winner || (winner != "first" && winner != "second"))
    return invalid(R"({} must be "first" or "second")", tieName.data());
  return winner == "first" ? TieWinner::First : TieWinner::Second;
}

/// `extreme` is a new `min` or `max`, or the constant that the builder has folded it to.
static Formula withTieWinner(const Formula &extreme, TieWinner winner) {
  Value value = TW_TRY(extreme);
  if (auto op = value.getDefiningOp<MapOp>(); op && isFloat(dtypeOf(value)))
    op->setAttr(tieName, mlir::StringAttr::get(op.getContext(),
                                               winner == TieWinner::First ? "first" : "second"));
  return extreme;
}

Formula relu(const Formula &x) { return withTieWinner(max(x, 0), TieWinner::Second); }

Formula clipBelow(const Formula &x, const Operand &low) {
  return withTieWinner(max(x, low), TieWinner::First);
}

Formula clipAbove(const Formula &x, const Operand &high) {
  return withTieWinner(min(x, high), TieWinner::First);
}

Formula clip(const Formula &x, const Operand &low, const Operand &high) {
  return clipAbove(clipBelow(x, low), high);
}

Formula tan(const Formula &x) { return sin(x) / cos(x); }

Formula asin(const Formula &x) { return atan(x / sqrt((1 - x) * (1 + x))); }

Formula acos(const Formula &x) { return atan(sqrt((1 - x) / (1 + x))) * 2; }

/// `value`, negated where `x` is negative. Unlike `abs` it has no corner where `x` is zero.
static Formula mirrored(const Formula &x, const Formula &value) {
  return select(x < 0, -value, value);
}

Formula sinh(const Formula &x) { return tanh(x) * cosh(x); }

Formula cosh(const Formula &x) {
  // exp |x| overflows a little before its half does.
  Formula root = exp(mirrored(x, x) * 0.5);
  Formula half = root * 0.5 * root;
  return half + 0.25 / half;
}

/// `log1p(argument)`, for an argument that tends to `2 x` and may overflow on the way.
static Formula logNearTwice(const Formula &x, const Formula &argument) {
  constexpr double large = 1e18; // It absorbs a 1 in f64, and its square is finite in f32.
  Formula isLarge = x > large;
  Formula result = log1p(select(isLarge, x, argument));
  return select(isLarge, result + std::numbers::ln2, result);
}

Formula asinh(const Formula &x) {
  Formula size = mirrored(x, x);
  return mirrored(x, logNearTwice(size, size * (1 + size / (1 + sqrt(1 + square(x))))));
}

Formula acosh(const Formula &x) {
  Formula excess = x - 1;
  return logNearTwice(x, excess + sqrt(excess) * sqrt(x + 1));
}

Formula atanh(const Formula &x) {
  Formula size = mirrored(x, x);
  return mirrored(x, 0.5 * log1p(size * 2 / (1 - size)));
}

Formula softplus(const Formula &x) { return relu(x) + log1p(exp(select(x > 0, -x, x))); }

Formula leakyRelu(const Formula &x, const Operand &slope) { return select(x > 0, x, x * slope); }

Formula elu(const Formula &x, double alpha) { return select(x > 0, x, expm1(x) * alpha); }

Formula hardSigmoid(const Formula &x, double alpha, double beta) {
  return withTieWinner(min(relu(x * alpha + beta), 1), TieWinner::Second);
}

} // namespace tw
