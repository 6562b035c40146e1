// The table in the description of `tw.map`, as code.

#include "ir/interpreter/Scalar.h"

#include <cmath>
#include <limits>

namespace tw::interpreter {

template <typename T>
static Scalar widen(T value) {
  if constexpr (FloatElement<T>)
    return {.real = value};
  else
    return {.integer = static_cast<int64_t>(value)};
}

template <typename T>
static T narrow(Scalar value) {
  if constexpr (FloatElement<T>)
    return static_cast<T>(value.real);
  else
    return static_cast<T>(value.integer);
}

Scalar narrowTo(DType dtype, Scalar value) {
  return withCppType(dtype, [&]<typename T>(T) { return widen(narrow<T>(value)); });
}

Scalar readScalar(DType dtype, const void *elements, int64_t offset) {
  return withCppType(dtype, [&]<typename T>(T) {
    return widen(
        readElement<T>(dtype, static_cast<const std::byte *>(elements) + offset * sizeof(T)));
  });
}

Scalar readField(const Tensor &bytes, int64_t bits, int64_t offset) {
  auto byteWith = [&](int64_t bit) {
    return static_cast<uint64_t>(bytes.data.get()[bit / CHAR_BIT]);
  };
  int64_t first = offset * bits;
  uint64_t both = byteWith(first) | byteWith(first + bits - 1) << CHAR_BIT;
  uint64_t field = both >> first % CHAR_BIT & llvm::maskTrailingOnes<uint64_t>(bits);
  return {.integer = bytes.dtype == DType::I8 ? llvm::SignExtend64(field, bits)
                                              : static_cast<int64_t>(field)};
}

void writeScalar(const Tensor &tensor, int64_t offset, Scalar value) {
  withCppType(tensor.dtype, [&]<typename T>(T) {
    reinterpret_cast<T *>(tensor.data.get())[offset] = narrow<T>(value);
  });
}

template <typename To, typename From>
static To castElement(From value) {
  if constexpr (FloatElement<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value))
      return 0;
    if (value <= static_cast<double>(Limits::min()))
      return Limits::min();
    if (value >= std::ldexp(1.0, Limits::digits))
      return Limits::max();
  }
  return static_cast<To>(value);
}

static Scalar castScalar(Scalar value, DType from, DType to) {
  return withCppType(from, [&]<typename From>(From) {
    return withCppType(
        to, [&]<typename To>(To) { return widen(castElement<To>(narrow<From>(value))); });
  });
}

static Scalar bitcastScalar(Scalar value, DType from, DType to) {
  return withCppType(from, [&]<typename From>(From) {
    From element = narrow<From>(value);
    return readScalar(to, &element, 0);
  });
}

static bool compare(Fn fn, Scalar lhs, Scalar rhs, DType dtype) {
  std::partial_ordering order = withCppType(dtype, [&]<typename T>(T) -> std::partial_ordering {
    return narrow<T>(lhs) <=> narrow<T>(rhs);
  });
  if (fn == Fn::Eq || fn == Fn::Ne)
    return std::is_eq(order) == (fn == Fn::Eq);
  return fn == Fn::Lt ? std::is_lt(order) : std::is_lteq(order);
}

static double flooredRemainder(double x, double y) {
  double remainder = std::fmod(x, y);
  if (remainder == 0)
    return std::copysign(0.0, y);
  return (remainder < 0) == (y < 0) ? remainder : remainder + y;
}

static double sigmoid(double x) {
  double small = std::exp(-std::abs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

static double applyToReals(Fn fn, double x, double y) {
  switch (fn) {
  case Fn::Add:
    return x + y;
  case Fn::Sub:
    return x - y;
  case Fn::Mul:
    return x * y;
  case Fn::Div:
    return x / y;
  case Fn::Mod:
    return flooredRemainder(x, y);
  case Fn::Rem:
    return std::fmod(x, y);
  case Fn::Pow:
    return std::pow(x, y);
  case Fn::Min:
    return x < y || std::isnan(x) ? x : y;
  case Fn::Max:
    return x > y || std::isnan(x) ? x : y;
  case Fn::Neg:
    return -x;
  case Fn::Abs:
    return std::abs(x);
  case Fn::Sqrt:
    return std::sqrt(x);
  case Fn::Exp:
    return std::exp(x);
  case Fn::Expm1:
    return std::expm1(x);
  case Fn::Log:
    return std::log(x);
  case Fn::Log1p:
    return std::log1p(x);
  case Fn::Tanh:
    return std::tanh(x);
  case Fn::Erf:
    return std::erf(x);
  case Fn::Sigmoid:
    return sigmoid(x);
  case Fn::Sin:
    return std::sin(x);
  case Fn::Cos:
    return std::cos(x);
  case Fn::Atan:
    return std::atan(x);
  case Fn::Floor:
    return std::floor(x);
  case Fn::Ceil:
    return std::ceil(x);
  case Fn::Round:
    return std::nearbyint(x);
  default:
    llvm_unreachable("the verifier admits no other function on floats");
  }
}

static uint64_t divideSigned(Fn fn, int64_t x, int64_t y) {
  if (y == -1)
    return fn == Fn::Div ? -static_cast<uint64_t>(x) : 0;
  if (fn == Fn::Div)
    return x / y;
  int64_t remainder = x % y;
  return fn == Fn::Mod && remainder != 0 && (remainder < 0) != (y < 0) ? remainder + y : remainder;
}

static uint64_t power(uint64_t base, uint64_t exponent) {
  uint64_t result = 1;
  for (; exponent != 0; exponent /= 2, base *= base)
    if (exponent % 2 != 0)
      result *= base;
  return result;
}

static uint64_t shiftRight(uint64_t bits, uint64_t count) { return count < 64 ? bits >> count : 0; }

/// Works modulo 2^64, which agrees with every narrower type on the bits that it keeps.
static uint64_t applyToIntegers(Fn fn, Scalar lhs, Scalar rhs, DType dtype) {
  uint64_t x = lhs.integer;
  uint64_t y = rhs.integer;
  auto isNegative = [&](Scalar value) { return value.integer < 0 && isSignedInteger(dtype); };
  switch (fn) {
  case Fn::Add:
    return x + y;
  case Fn::Sub:
    return x - y;
  case Fn::Mul:
    return x * y;
  case Fn::Div:
  case Fn::Mod:
  case Fn::Rem:
    if (isSignedInteger(dtype))
      return divideSigned(fn, lhs.integer, rhs.integer);
    return fn == Fn::Div ? x / y : x % y;
  case Fn::Pow:
    return isNegative(rhs) && lhs.integer != 1 && lhs.integer != -1 ? 0 : power(x, y);
  case Fn::Min:
    return compare(Fn::Lt, lhs, rhs, dtype) ? x : y;
  case Fn::Max:
    return compare(Fn::Lt, lhs, rhs, dtype) ? y : x;
  case Fn::Neg:
    return -x;
  case Fn::Abs:
    return isNegative(lhs) ? -x : x;
  case Fn::And:
    return x & y;
  case Fn::Or:
    return x | y;
  case Fn::Xor:
    return x ^ y;
  case Fn::Not:
    return dtype == DType::Bool ? x ^ 1 : ~x;
  case Fn::Shl:
    return y < 64 ? x << y : 0;
  case Fn::Shr:
    return isNegative(lhs) ? ~shiftRight(~x, y) : shiftRight(x, y);
  default:
    llvm_unreachable("the verifier admits no other function on integers");
  }
}

/// Arithmetic whose result is yet to be narrowed to `dtype`. A unary function ignores `rhs`.
static Scalar applyWide(Fn fn, Scalar lhs, Scalar rhs, DType dtype) {
  if (isFloat(dtype))
    return widen(applyToReals(fn, lhs.real, rhs.real));
  return widen(applyToIntegers(fn, lhs, rhs, dtype));
}

std::optional<Scalar> apply(Fn fn, ArrayRef<Scalar> operands, DType from, DType to) {
  Scalar first = operands.front();
  Scalar last = operands.back();
  if (fn == Fn::Select)
    return first.integer != 0 ? operands[1] : last;
  if (fn == Fn::Cast)
    return castScalar(first, from, to);
  if (fn == Fn::Bitcast)
    return bitcastScalar(first, from, to);
  if (isComparison(fn))
    return widen(compare(fn, first, last, from));
  if ((fn == Fn::Div || fn == Fn::Mod || fn == Fn::Rem) && !isFloat(from) && last.integer == 0)
    return std::nullopt;
  return narrowTo(to, applyWide(fn, first, last, from));
}

Accumulator::Accumulator(Fn fn, DType dtype) : fn(fn), dtype(dtype) {
  total = withCppType(dtype, [&]<typename T>(T) {
    using Limits = std::numeric_limits<T>;
    if (fn == Fn::Add || fn == Fn::Mul)
      return widen(static_cast<T>(fn == Fn::Mul));
    if constexpr (Limits::has_infinity)
      return widen(fn == Fn::Min ? Limits::infinity() : -Limits::infinity());
    else
      return widen(fn == Fn::Min ? Limits::max() : Limits::min());
  });
}

void Accumulator::add(Scalar value) {
  double before = total.real;
  total = applyWide(fn, total, value, dtype);
  if (fn == Fn::Add && std::isfinite(total.real))
    lost += std::abs(before) >= std::abs(value.real) ? before - total.real + value.real
                                                     : value.real - total.real + before;
}

void Accumulator::addProduct(Scalar lhs, Scalar rhs) { add(applyWide(Fn::Mul, lhs, rhs, dtype)); }

Scalar Accumulator::result() const {
  return narrowTo(dtype, lost == 0 ? total : Scalar{.real = total.real + lost});
}

Scalar Accumulator::mean(int64_t count) const {
  long double sum = static_cast<long double>(total.real) + lost;
  return narrowTo(dtype, {.real = static_cast<double>(sum / count)});
}

} // namespace tw::interpreter
