// What the files of the math library share: the float formats, and steps on their bits.

#pragma once

#include "codegen/emit/Val.h"

#include <limits>

namespace tw::emit {

constexpr double notANumber = std::numeric_limits<double>::quiet_NaN();

/// A float type's layout, and its entries of MathTables.h.
struct FloatFormat {
  static const FloatFormat &of(Val x);

  /// Adding this to a small number rounds it to an integer, which lands in the low bits of the sum.
  /// That saves a conversion, which for f64 only AVX-512 has.
  double rounder() const { return 1.5 * static_cast<double>(fractionMask() + 1); }
  uint64_t fractionMask() const { return (uint64_t{1} << fractionBits) - 1; }

  /// The unsigned integer type of the same size.
  DType bitsType;
  int fractionBits;
  int bias;
  double erfLimit;
  ArrayRef<double> ln2, erf, exp, expm1, log, sin, cos, atan;
};

inline Val bitsOf(Val x) { return bitcast(x, FloatFormat::of(x).bitsType); }
/// The bits of `x` with all but the sign cleared.
Val signOf(Val x);
/// `x`, negated where `sign` has its highest bit set. The other bits must be clear.
Val flipSign(Val x, Val sign);
/// A NaN stays a NaN.
inline Val clamp(Val x, double low, double high) { return minimum(high, maximum(low, x)); }

/// Horner's rule, for coefficients from the constant term up.
Val polynomial(Val x, ArrayRef<double> coefficients);

/// `mantissa * 2^exponent`, both floats.
struct Decomposed {
  Val mantissa;
  Val exponent;
};
/// Takes a positive finite number apart, denormal or not, so that its mantissa is at least `lowest`
/// and below twice that. `lowest` lies between 1/2 and 1.
Decomposed decompose(Val x, double lowest);

/// `exp(x + tail)` for a `tail` below the last bit of `x`, or a null one.
Val expOfSum(Val x, Val tail);

} // namespace tw::emit
