// The exponential, and the functions that saturate: tanh, sigmoid and erf. None of them branches.

#include "codegen/emit/Emitter.h"
#include "codegen/emit/Math.h"
#include "codegen/emit/MathSupport.h"
#include "codegen/emit/MathTables.h"

#include <numbers>

namespace tw::emit {

namespace {

/// `x = n ln 2 + rest`, for the nearest integer `n`.
struct Reduced {
  /// Has `n` plus a bias in its low bits. The bits above those vanish in a shift to the exponent.
  Val biasedBits;
  Val rest;
};

} // namespace

static Reduced reduceByLn2(Val x, int bias) {
  const FloatFormat &format = FloatFormat::of(x);
  Val sum = mulAdd(x, std::numbers::log2e, format.rounder() + bias);
  Val n = sum - (format.rounder() + bias);
  return {bitsOf(sum), mulAdd(n, -format.ln2[1], mulAdd(n, -format.ln2[0], x))};
}

/// The float whose exponent field is the low bits of `field`.
static Val powerOfTwo(Val field, Val model) {
  return bitcast(field << FloatFormat::of(model).fractionBits, model.dtype());
}

/// `x * 2^n` for whole vectors of f32, by AVX-512's instruction, which rounds once.
static Val scaleByPowerOfTwo(Val x, Val n) {
  Emitter &e = x.emitter();
  auto lanes = static_cast<int32_t>(x.lanes());
  constexpr int32_t inRegister = 16;
  constexpr int32_t currentRounding = 4;
  if (lanes == inRegister)
    return intrinsic(
        "llvm.x86.avx512.mask.scalef.ps.512", DType::F32, lanes,
        {x, n, x, e.constant(UINT16_MAX, DType::U16), e.constant(currentRounding, DType::I32)});
  auto half = [&](int32_t first) {
    auto picks = llvm::to_vector(llvm::seq(first, first + lanes / 2));
    return scaleByPowerOfTwo(permute(x, x, picks), permute(n, n, picks));
  };
  Val low = half(0);
  return permute(low, half(lanes / 2), llvm::to_vector(llvm::seq(lanes)));
}

Val expOfSum(Val x, Val tail) {
  const FloatFormat &format = FloatFormat::of(x);
  // Far enough out that the result is zero or infinite.
  double limit = (format.bias + 2 * format.fractionBits) * std::numbers::ln2;
  auto [field, r] = reduceByLn2(clamp(x, -limit, limit), 2 * format.bias);
  if (tail)
    r = r + select(abs(x) < limit, tail, 0);
  Val nearOne = mulAdd(r, mulAdd(r, polynomial(r, format.expm1), 1), 1);
  const Conventions &target = x.emitter().conventions;
  if (x.dtype() == DType::F32 && target.vectorBytes == 64 && x.lanes() % 16 == 0)
    return scaleByPowerOfTwo(nearOne,
                             bitcast(field, x.dtype()) - (format.rounder() + 2 * format.bias));
  // 2^n may be no normal number, but each half of it is.
  Val half = field >> 1;
  return nearOne * powerOfTwo(half, x) * powerOfTwo(field - half, x);
}

Val exp(Val x) { return expOfSum(x, Val()); }

Val expOfNonPositive(Val x) {
  const FloatFormat &format = FloatFormat::of(x);
  // At the limit the exponent field is 0, which makes the power of two a zero.
  auto [field, r] = reduceByLn2(maximum(-format.bias * std::numbers::ln2, x), format.bias);
  return mulAdd(r, polynomial(r, format.exp), 1) * powerOfTwo(field, x);
}

// With s = 2^(n - 1), which is finite for every finite result, this is 2 (s (exp r - 1) + s - 1/2).
Val expm1(Val x) {
  const FloatFormat &format = FloatFormat::of(x);
  // Far enough out that the result is -1 or infinite.
  double low = -(format.fractionBits + 5) * std::numbers::ln2;
  double high = (format.bias + 1.25) * std::numbers::ln2;
  auto [field, r] = reduceByLn2(clamp(x, low, high), format.bias - 1);
  Val scale = powerOfTwo(field, x);
  Val half = mulAdd(scale, mulAdd(r * r, polynomial(r, format.expm1), r), scale - 0.5);
  // Halving would lose a denormal's last bit, and the sum the sign of a zero.
  return select(eq(x + 1, 1), x, half * 2);
}

/// Horner's rule over pairs of terms: one more instruction, in a chain of about half the length.
static Val polynomialInPairs(Val x, ArrayRef<double> coefficients) {
  if (coefficients.size() <= 2)
    return polynomial(x, coefficients);
  return mulAdd(polynomialInPairs(x, coefficients.drop_front(2)), x * x,
                polynomial(x, coefficients.take_front(2)));
}

// tanh x = h / (h + 1) with h = (exp(2 x) - 1) / 2, which cancels nowhere. Wherever n is large, the
// result hardly depends on h, so one part of ln 2 is enough.
Val tanh(Val x) {
  const FloatFormat &format = FloatFormat::of(x);
  // From here on the result is 1 or -1.
  double limit = (format.fractionBits + 5) * std::numbers::ln2 / 2;
  Val clamped = clamp(x, -limit, limit);
  // The power of two is 2^(n - 1).
  double rounder = format.rounder() + format.bias - 1;
  Val sum = mulAdd(clamped, 2 * std::numbers::log2e, rounder);
  Val r = mulAdd(sum - rounder, -std::numbers::ln2 / 2, clamped);
  // The polynomial of `expm1`, for half of the argument.
  SmallVector<double> coefficients{2};
  for (double coefficient : format.expm1)
    coefficients.push_back(std::ldexp(coefficient, static_cast<int>(coefficients.size()) + 1));
  Val scale = powerOfTwo(bitsOf(sum), x);
  // Negating last keeps the sign of a zero.
  Val h = mulAdd(scale, r * polynomialInPairs(r, coefficients), -(0.5 - scale));
  return h / (h + 1);
}

// 1 / (1 + exp(-x)), with both parts scaled down so that the divisor is finite until the quotient
// is zero. The minus sign is in the constants.
Val sigmoid(Val x) {
  const FloatFormat &format = FloatFormat::of(x);
  int shift = 2 * format.fractionBits;
  Val clamped = clamp(x, -(format.bias + format.fractionBits + 2) * std::numbers::ln2,
                      (format.fractionBits + 5) * std::numbers::ln2);
  double rounder = format.rounder() + format.bias - shift;
  Val sum = mulAdd(clamped, -std::numbers::log2e, rounder);
  Val n = sum - rounder;
  Val r = mulAdd(n, format.ln2[1], mulAdd(n, format.ln2[0], clamped));
  SmallVector<double> coefficients{1};
  for (double coefficient : format.exp)
    coefficients.push_back(coefficients.size() % 2 == 1 ? -coefficient : coefficient);
  double one = std::ldexp(1.0, -shift);
  return one / mulAdd(polynomial(r, coefficients), powerOfTwo(bitsOf(sum), x), one);
}

// The n-th root of 1 - erf x falls gently enough for one polynomial to cover the whole range, and
// squaring damps its error where erf nears 1. Each square is taken of 1 - w / n as
// 1 - (w - w^2 / 2n) / (n / 2), so that w keeps its relative accuracy and ends as erf x.
Val erf(Val x) {
  const FloatFormat &format = FloatFormat::of(x);
  Val magnitude = minimum(format.erfLimit, abs(x));
  Val w = mulAdd(magnitude, polynomial(magnitude, format.erf), magnitude);
  for (int n = tables::erfRoot; n > 1; n /= 2)
    w = mulAdd(w * (-0.5 / n), w, w);
  return flipSign(w, signOf(x));
}

} // namespace tw::emit
