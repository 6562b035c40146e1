// Sine, cosine and the arc tangent. An angle is reduced in f64 whatever its type, since near a
// multiple of pi / 2 nearly all of its digits cancel.

#include "codegen/emit/Emitter.h"
#include "codegen/emit/Math.h"
#include "codegen/emit/MathSupport.h"
#include "codegen/emit/MathTables.h"

#include <cmath>
#include <numbers>

namespace tw::emit {

namespace {

/// `x = quadrant * pi / 2 + rest`. Only the two lowest bits of the u64 `quadrant` count.
struct Angle {
  Val quadrant;
  Val rest;
};

} // namespace

/// Below this, the quadrant times a 33-bit part of pi / 2 is exact.
constexpr double largeAngle = 0x1p20;

constexpr int wordBits = 32;
constexpr uint64_t wordMask = 0xffffffff;
/// An f64 comes within 2^-62 turns of a multiple of pi / 2, so 53 digits of the rest need 115 of
/// the product, whose lowest 53 are inexact.
constexpr int windowWords = 6;
/// A fraction of a turn in u64 lanes of `wordBits` digits each, lowest first.
using Turns = std::array<Val, windowWords>;

/// Cody and Waite's reduction.
static Angle reduceSmall(Val x) {
  double rounder = FloatFormat::of(x).rounder();
  Val sum = mulAdd(x, 2 / std::numbers::pi, rounder);
  Val quadrant = sum - rounder;
  for (double part : tables::halfPi)
    x = mulAdd(quadrant, -part, x);
  return {bitsOf(sum), x};
}

/// The digits of 1 / (2 pi) from the table's digit `first` on.
static Turns loadWindow(Val first) {
  StringRef bytes(reinterpret_cast<const char *>(tables::turnsPerRadian.data()),
                  sizeof(tables::turnsPerRadian));
  Ptr table = first.emitter().table("turns_per_radian", bytes, DType::U32);
  Val start = bitcast(first / wordBits, DType::I64);
  auto word = [&](int number) { return convert((table + number).gather(start), DType::U64); };
  Turns window;
  Val pair = word(0);
  for (int number = 1; number <= windowWords; ++number) {
    pair = pair << wordBits | word(number);
    window[windowWords - number] = pair << (first % wordBits) >> wordBits;
  }
  return window;
}

/// The fraction of `turns` times an integer of two words.
static Turns multiply(const Turns &turns, Val factor) {
  Turns product;
  product.fill(constantLike(factor, 0));
  for (int row : {0, 1}) {
    Val digit = (factor >> (row * wordBits)) & wordMask;
    Val carry = constantLike(factor, 0);
    for (int column = row; column < windowWords; ++column) {
      Val total = digit * turns[column - row] + product[column] + carry;
      product[column] = total & wordMask;
      carry = total >> wordBits;
    }
  }
  return product;
}

/// Payne and Hanek's reduction: `x` is an integer times 2^e, so the digits of 1 / (2 pi) down to
/// 2^-e make only whole turns.
static Angle reduceLarge(Val x) {
  const FloatFormat &format = FloatFormat::of(x);
  Val integer = (bitsOf(x) & format.fractionMask()) | (format.fractionMask() + 1);
  Val exponent = (bitsOf(x) >> format.fractionBits) - (format.bias + format.fractionBits);
  Turns turns = multiply(loadWindow(exponent + tables::turnIntegerBits), integer);

  constexpr int quadrantShift = wordBits - 2;
  Val quadrant = (turns.back() + (1 << (quadrantShift - 1))) >> quadrantShift;
  Val rest = convert(convert(turns.back() - (quadrant << quadrantShift), DType::I32), DType::F64);
  for (Val word : llvm::reverse(ArrayRef(turns).drop_back()))
    rest = mulAdd(rest, std::ldexp(1.0, wordBits), convert(convert(word, DType::U32), DType::F64));
  return {quadrant, rest * std::ldexp(2 * std::numbers::pi, -wordBits * windowWords)};
}

/// For an f64 that is not negative. The rest of an infinity is NaN.
static Angle reduce(Val x) {
  Angle small = reduceSmall(x);
  Var quadrant(small.quadrant);
  Var rest(small.rest);
  Val isLarge = (x >= largeAngle) & (x < infinity);
  x.emitter().when(anyLane(isLarge), [&] {
    Angle large = reduceLarge(select(isLarge, x, largeAngle));
    quadrant.set(select(isLarge, large.quadrant, small.quadrant));
    rest.set(select(isLarge, large.rest, small.rest));
  });
  return {quadrant.get(), rest.get()};
}

/// `sin(|x| + quadrants * pi / 2)`
static Val shiftedSine(Val x, int quadrants) {
  const FloatFormat &format = FloatFormat::of(x);
  Angle angle = reduce(convert(abs(x), DType::F64));
  Val quadrant = convert(angle.quadrant, format.bitsType) + quadrants;
  Val r = convert(angle.rest, x.dtype());
  Val z = r * r;
  Val sine = mulAdd(r * z, polynomial(z, format.sin), r);
  Val cosine = mulAdd(z, polynomial(z, format.cos), 1);
  int64_t signBit = 8 * sizeOf(x.dtype()) - 1;
  return flipSign(select(eq(quadrant & 1, 0), sine, cosine), quadrant >> 1 << signBit);
}

Val sin(Val x) { return flipSign(shiftedSine(x, 0), signOf(x)); }

Val cos(Val x) { return shiftedSine(x, 1); }

// The angle of (1, |x|), measured from the nearest of 0, pi / 4 and pi / 2.
Val atan(Val x) {
  using std::numbers::pi, std::numbers::sqrt2;
  Val slope = abs(x);
  Val isSteep = slope > sqrt2 + 1;
  Val isDiagonal = slope > sqrt2 - 1;
  Val r = select(isSteep, -1, select(isDiagonal, slope - 1, slope)) /
          select(isSteep, slope, select(isDiagonal, slope + 1, 1));
  Val nearest = select(isSteep, pi / 2, select(isDiagonal, constantLike(x, pi / 4), 0));
  Val z = r * r;
  return flipSign(nearest + mulAdd(r * z, polynomial(z, FloatFormat::of(x).atan), r), signOf(x));
}

} // namespace tw::emit
