// The logarithm and the power. With x = m 2^e and s = (m - 1) / (m + 1), both start from
// log x = e ln 2 + 2 atanh s.

#include "codegen/emit/Math.h"
#include "codegen/emit/MathSupport.h"
#include "codegen/emit/MathTables.h"

#include <numbers>

namespace tw::emit {

/// Puts the mantissa around 1, where `s` is smallest.
constexpr double lowestMantissa = std::numbers::sqrt2 / 2;

/// `ordinary` where `x` is positive and finite, and the logarithm of `x` elsewhere.
static Val withSpecialLogs(Val x, Val ordinary) {
  Val ofNonPositive = select(eq(x, 0), constantLike(x, -infinity), notANumber);
  return select(x > 0, select(x < infinity, ordinary, x), ofNonPositive);
}

Val log(Val x) {
  const FloatFormat &format = FloatFormat::of(x);
  auto [m, e] = decompose(x, lowestMantissa);
  Val f = m - 1;
  Val s = f / (m + 1);
  Val z = s * s;
  // 2 s = f - s f, which leaves the rounding of s in the small term alone.
  Val small = mulAdd(s, mulAdd(z, polynomial(z, format.log), -f), e * format.ln2[1]);
  return withSpecialLogs(x, mulAdd(e, format.ln2[0], f + small));
}

// What the sum rounds away comes back as the next term of the series around it.
Val log1p(Val x) {
  Val sum = x + 1;
  Val correction = select((sum > 0) & (sum < infinity), (x - (sum - 1)) / sum, 0);
  return select(eq(sum, 1), x, log(sum) + correction);
}

namespace {

/// A number with about twice the digits of an f64, as a sum. No step needs a fused multiply-add.
struct Long {
  Val head;
  Val tail;
};

/// Exact if `large` is zero or has the greater exponent.
Long exactSum(Val large, Val small) {
  Val head = large + small;
  return {head, small - (head - large)};
}

/// Two halves of at most 26 bits, whose products are exact (Veltkamp).
Long halves(Val x) {
  Val spread = x * (0x1p27 + 1);
  Val head = spread - (spread - x);
  return {head, x - head};
}

/// Dekker's product.
Long exactProduct(Val x, Val y) {
  Long a = halves(x);
  Long b = halves(y);
  Val head = x * y;
  Val error = mulAdd(a.head, b.head, -head);
  return {head, mulAdd(a.tail, b.tail, mulAdd(a.tail, b.head, mulAdd(a.head, b.tail, error)))};
}

Long operator*(Long x, Long y) {
  Long product = exactProduct(x.head, y.head);
  return {product.head, mulAdd(x.head, y.tail, mulAdd(x.tail, y.head, product.tail))};
}

/// With the condition of `exactSum`.
Long sum(Long large, Long small) {
  Long heads = exactSum(large.head, small.head);
  return exactSum(heads.head, heads.tail + (large.tail + small.tail));
}

Long quotient(Val x, Long y) {
  Val head = x / y.head;
  Long back = exactProduct(head, y.head);
  return {head, (x - back.head - back.tail - head * y.tail) / y.head};
}

} // namespace

/// About 64 bits of the logarithm: `exp` magnifies its error by up to 2^10.
static Long longLog(Val x) {
  ArrayRef<double> ln2 = FloatFormat::of(x).ln2;
  auto constant = [&](double head, double tail) {
    return Long{constantLike(x, head), constantLike(x, tail)};
  };
  auto [m, e] = decompose(x, lowestMantissa);
  Long s = quotient(m - 1, exactSum(constantLike(x, 1), m));
  Long z = s * s;
  Long series = sum(constant(tables::twoThirds[0], tables::twoThirds[1]),
                    {z.head * polynomial(z.head, tables::longLog), constantLike(x, 0)});
  Long result = sum({e * ln2[0], e * ln2[1]}, s * sum(constant(2, 0), z * series));
  return {withSpecialLogs(x, result.head), result.tail};
}

/// `exp(y log x)` for an `x` that is not negative.
static Val powOfMagnitude(Val x, Val y) {
  // Unless x is 1 the result is zero or infinite well before this, and 0 times it is still 0.
  constexpr double hugeExponent = 0x1p70;
  y = clamp(y, -hugeExponent, hugeExponent);
  if (x.dtype() == DType::F32)
    return convert(exp(convert(y, DType::F64) * log(convert(x, DType::F64))), DType::F32);
  Long product = longLog(x) * Long{y, constantLike(y, 0)};
  return expOfSum(product.head, product.tail);
}

static Val isWhole(Val x) { return eq(floor(x), x); }

Val pow(Val x, Val y) {
  Val magnitude = powOfMagnitude(abs(x), y);
  Val ofWhole = select(isWhole(y * 0.5), magnitude, flipSign(magnitude, signOf(x)));
  Val ofFraction = select((x < 0) & (x > -infinity), notANumber, magnitude);
  return select(eq(x, 1) | eq(y, 0), 1, select(isWhole(y), ofWhole, ofFraction));
}

} // namespace tw::emit
