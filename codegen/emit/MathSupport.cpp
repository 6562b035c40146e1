// The float formats, steps on their bits, and `fmod`, which needs nothing else.

#include "codegen/emit/MathSupport.h"

#include "codegen/emit/Emitter.h"
#include "codegen/emit/Math.h"
#include "codegen/emit/MathTables.h"

#include <cmath>

namespace tw::emit {

const FloatFormat &FloatFormat::of(Val x) {
  namespace f32 = tables::f32;
  namespace f64 = tables::f64;
  static constexpr FloatFormat narrow{DType::U32, 23,       127,      f32::erfLimit,
                                      f32::ln2,   f32::erf, f32::exp, f32::expm1,
                                      f32::log,   f32::sin, f32::cos, f32::atan};
  static constexpr FloatFormat wide{DType::U64, 52,       1023,     f64::erfLimit,
                                    f64::ln2,   f64::erf, f64::exp, f64::expm1,
                                    f64::log,   f64::sin, f64::cos, f64::atan};
  return x.dtype() == DType::F32 ? narrow : wide;
}

Val signOf(Val x) { return bitsOf(x) & bitsOf(constantLike(x, -0.0)); }

Val flipSign(Val x, Val sign) { return bitcast(bitsOf(x) ^ sign, x.dtype()); }

Val polynomial(Val x, ArrayRef<double> coefficients) {
  Val sum = constantLike(x, coefficients.back());
  for (double coefficient : llvm::reverse(coefficients.drop_back()))
    sum = mulAdd(sum, x, coefficient);
  return sum;
}

Decomposed decompose(Val x, double lowest) {
  const FloatFormat &format = FloatFormat::of(x);
  Val isDenormal = x < std::ldexp(1.0, 1 - format.bias);
  Val normal = select(isDenormal, x * std::ldexp(1.0, format.fractionBits), x);

  // The shift makes the exponent field step at `lowest` rather than at 1.
  Val lowestBits = bitsOf(constantLike(x, lowest));
  Val shifted = bitsOf(normal) + (bitsOf(constantLike(x, 1)) - lowestBits);
  Val rounder = constantLike(x, format.rounder());
  Val field = bitcast(shifted >> format.fractionBits | bitsOf(rounder), x.dtype());
  Val zeroField = rounder + format.bias;
  return {.mantissa = bitcast((shifted & format.fractionMask()) + lowestBits, x.dtype()),
          .exponent = field - select(isDenormal, zeroField + format.fractionBits, zeroField)};
}

/// The highest power of two that is at most the positive `x`.
static Val leadingBit(Val x) {
  const FloatFormat &format = FloatFormat::of(x);
  auto ofNormal = [&](Val normal) {
    return bitcast(bitsOf(normal) & bitsOf(constantLike(x, infinity)), x.dtype());
  };
  double scale = std::ldexp(1.0, format.fractionBits);
  Val bit = ofNormal(x);
  return select(eq(bit, 0), ofNormal(x * scale) * (1 / scale), bit);
}

// Long division in binary: each step takes off the largest `y * 2^k` that fits. That is more than
// half of the rest, so the difference is exact.
Val fmod(Val x, Val y) {
  Val divisor = abs(y);
  Val mantissa = decompose(divisor, 1).mantissa;
  Var rest(select((abs(x) < infinity) & (divisor > 0), abs(x), notANumber));
  x.emitter().loopWhile([&] { return anyLane(rest.get() >= divisor); },
                        [&] {
                          Val current = rest.get();
                          Val aligned = mantissa * leadingBit(current);
                          Val step = select(aligned <= current, aligned, aligned * 0.5);
                          rest.set(select(current >= divisor, current - step, current));
                        });
  return flipSign(rest.get(), signOf(x));
}

} // namespace tw::emit
