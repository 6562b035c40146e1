// Small floats are converted by arithmetic on their bits, which fuses like any other map.

#include "ir/frontend/onnx/Encodings.h"

#include "ir/frontend/onnx/ModelData.h"

#include <array>
#include <cmath>

namespace tw::onnx {
namespace {

constexpr auto encodings = std::to_array<Encoding>({
    {17, Encoding::WithNaN, 8, 3, 7},              // float8e4m3fn
    {18, Encoding::WithoutNegativeZero, 8, 3, 8},  // float8e4m3fnuz
    {19, Encoding::WithInfinity, 8, 2, 15},        // float8e5m2
    {20, Encoding::WithoutNegativeZero, 8, 2, 16}, // float8e5m2fnuz
    {21, Encoding::Unsigned, 4},
    {22, Encoding::Signed, 4},
    {23, Encoding::Finite, 4, 1, 1},       // float4e2m1
    {24, Encoding::PowerOfTwo, 8, 0, 127}, // float8e8m0
    {25, Encoding::Unsigned, 2},
    {26, Encoding::Signed, 2},
    {27, Encoding::Finite, 6, 3, 1}, // float6e2m3
    {28, Encoding::Finite, 6, 2, 3}, // float6e3m2
});

constexpr double notANumber = std::numeric_limits<double>::quiet_NaN();

/// The layout of f32 or f64, and the signed integer that holds its bits.
struct WideFloat {
  DType integer;
  int64_t fractionBits, exponentBias;
};
constexpr WideFloat f32{DType::I32, 23, 127};
constexpr WideFloat f64{DType::I64, 52, 1023};

double powerOfTwo(int64_t exponent) { return std::ldexp(1.0, static_cast<int>(exponent)); }

int64_t signBitOf(const Encoding &encoding) { return int64_t{1} << (encoding.bits - 1); }

int64_t largestFiniteCode(const Encoding &encoding) {
  int64_t specials = encoding.kind == Encoding::WithNaN ? 1 : 0;
  if (encoding.kind == Encoding::WithInfinity)
    specials = int64_t{1} << encoding.fractionBits;
  return signBitOf(encoding) - 1 - specials;
}

DType codeTypeOf(const Encoding &encoding) {
  return encoding.kind == Encoding::Signed ? DType::I8 : DType::U8;
}

/// The code's fields move to their places in an f32. That f32 differs from the number only by the
/// two exponents' biases, whether the number is denormal or not.
Formula decodeFloat(const Formula &codes, const Encoding &encoding) {
  constexpr int64_t signOfF32 = std::numeric_limits<int32_t>::min();
  int64_t signBit = signBitOf(encoding);
  int64_t shift = f32.fractionBits - encoding.fractionBits;
  // An arithmetic shift keeps the sign at the top, and the mask clears its copies.
  int64_t spare = 32 - encoding.bits;
  Formula bits = codes.to(DType::I32);
  Formula wide = ((bits << spare) >> (spare - shift)) & (signOfF32 | ((signBit - 1) << shift));
  Formula number = wide.bitcast(DType::F32) * powerOfTwo(f32.exponentBias - encoding.exponentBias);
  if (encoding.kind == Encoding::Finite)
    return number;
  if (encoding.kind == Encoding::WithoutNegativeZero)
    return select(bits == signBit, notANumber, number);
  constexpr int64_t exponentOfF32 = 0x7f800000;
  return select((bits & (signBit - 1)) > largestFiniteCode(encoding),
                (wide | exponentOfF32).bitcast(DType::F32), number);
}

/// The code is an f32's exponent, except that the smallest stands for a denormal and not for 0.
Formula decodePowerOfTwo(const Formula &codes) {
  Formula bits = codes.to(DType::I32);
  Formula wide = max(bits << f32.fractionBits, 1 << (f32.fractionBits - 1));
  return select(bits == UINT8_MAX, notANumber, wide.bitcast(DType::F32));
}

Formula encodeFloat(const Formula &x, const WideFloat &wide, const Encoding &encoding,
                    const Rounding &rounding) {
  Formula magnitude = abs(x);
  Formula bits = magnitude.bitcast(wide.integer);
  // Adding just under half of the last place, and 1 more if that place is odd, rounds ties to even.
  int64_t shift = wide.fractionBits - encoding.fractionBits;
  Formula rounded = (bits + ((int64_t{1} << (shift - 1)) - 1) + ((bits >> shift) & 1)) >> shift;
  Formula normal = rounded - ((wide.exponentBias - encoding.exponentBias) << encoding.fractionBits);
  Formula denormal =
      round(magnitude * powerOfTwo(encoding.exponentBias - 1 + encoding.fractionBits));
  Formula code =
      select(magnitude < powerOfTwo(1 - encoding.exponentBias), denormal.to(wide.integer), normal);

  // The code after the largest number is infinity where there is one, and otherwise NaN.
  int64_t signBit = signBitOf(encoding);
  bool saturates = rounding.saturates || encoding.kind == Encoding::Finite;
  code = min(code, largestFiniteCode(encoding) + (saturates ? 0 : 1));
  Formula isNaN = x != x;
  Formula isNegative = x.bitcast(wide.integer) < 0;
  if (encoding.kind == Encoding::WithoutNegativeZero) {
    isNegative = isNegative & (code != 0);
    if (!rounding.saturatesEveryInfinity)
      isNaN = isNaN | (magnitude == infinity);
  }
  // A float that has no NaN takes negative zero for it, as ONNX's reference does.
  bool nanIsLast = encoding.kind == Encoding::WithNaN || encoding.kind == Encoding::WithInfinity;
  code = select(isNaN, nanIsLast ? signBit - 1 : signBit, code);
  return select(isNegative, code | signBit, code);
}

Formula encodePowerOfTwo(const Formula &x, const WideFloat &wide, const Encoding &encoding,
                         const Rounding &rounding) {
  constexpr int64_t nanCode = UINT8_MAX;
  int64_t half = int64_t{1} << (wide.fractionBits - 1);
  int64_t carry = std::array<int64_t, 3>{2 * half - 1, 0, half}[rounding.mode];
  Formula magnitude = abs(x);
  // The smallest power is a denormal f32, so numbers near it are scaled up to have an exponent.
  double smallest = powerOfTwo(-encoding.exponentBias);
  Formula isSmall = magnitude < 1;
  Formula bits = select(isSmall, magnitude * 2, magnitude).bitcast(wide.integer);
  Formula code = ((bits + carry) >> wide.fractionBits) - isSmall.to(wide.integer) -
                 (wide.exponentBias - encoding.exponentBias);
  code = min(code, rounding.saturates ? nanCode - 1 : nanCode);
  code = select(magnitude < smallest, rounding.saturates ? 0 : nanCode, code);
  return select(x != x, nanCode, code);
}

} // namespace

std::string ElementType::name() const {
  return encoding ? elementTypeName(encoding->number) : nameOf(dtype).str();
}

std::optional<ElementType> elementTypeNumbered(int64_t number) {
  if (std::optional<DType> dtype = dtypeNumbered(number))
    return ElementType{*dtype};
  for (const Encoding &encoding : encodings)
    if (encoding.number == number)
      return ElementType{codeTypeOf(encoding), &encoding};
  return std::nullopt;
}

Formula decoded(const Formula &codes, const Encoding *encoding) {
  if (!encoding || !encoding->isFloat())
    return codes;
  return encoding->kind == Encoding::PowerOfTwo ? decodePowerOfTwo(codes)
                                                : decodeFloat(codes, *encoding);
}

Formula encoded(const Formula &numbers, const Encoding &encoding, const Rounding &rounding) {
  DType dtype = dtypeOf(TW_TRY(numbers));
  DType codeType = codeTypeOf(encoding);
  if (!encoding.isFloat()) {
    int64_t spare = CHAR_BIT - encoding.bits;
    if (!isFloat(dtype))
      return (numbers.to(codeType) << spare) >> spare;
    // The specification leaves a float that is out of range open, and ONNX's own tests expect 0.
    Formula fits = (numbers > encoding.lowest() - 1) & (numbers < encoding.highest() + 1);
    return select(fits, numbers.to(codeType), 0);
  }
  auto *encode = encoding.kind == Encoding::PowerOfTwo ? encodePowerOfTwo : encodeFloat;
  return encode(numbers.real(), dtype == DType::F64 ? f64 : f32, encoding, rounding).to(codeType);
}

} // namespace tw::onnx
