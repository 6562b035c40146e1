#include "codegen/emit/Scalars.h"

#include "codegen/emit/Emitter.h"
#include "codegen/emit/Math.h"

#include <cmath>

namespace tw::emit {
namespace {

/// True where a truncated division has to step down to become a floored one.
Val signsDiffer(Val remainder, Val divisor) {
  return ne(remainder, 0) & ((remainder < 0) ^ (divisor < 0));
}

/// A CPU divides integers one lane at a time, but doubles all at once, and for integers of up to 32
/// bits that quotient truncates to the right one. LLVM multiplies where the divisor is a constant.
Val truncatedQuotient(Val lhs, Val rhs, bool divisorVaries) {
  if (!divisorVaries || sizeOf(lhs.dtype()) > 4 || lhs.emitter().conventions.splitsVectors)
    return lhs / rhs;
  return convert(convert(lhs, DType::F64) / convert(rhs, DType::F64), lhs.dtype());
}

Val divide(Fn fn, Val lhs, Val rhs, bool divisorVaries) {
  if (isFloat(lhs.dtype()) && fn == Fn::Div)
    return lhs / rhs;
  Val remainder;
  if (isFloat(lhs.dtype())) {
    remainder = fmod(lhs, rhs);
  } else {
    // The processor traps on 0, and on -1 under the lowest integer.
    Val negates = isSignedInteger(rhs.dtype()) ? eq(rhs, -1) : eq(rhs, 0);
    Val divisor = select(negates | eq(rhs, 0), 1, rhs);
    Val quotient = truncatedQuotient(lhs, divisor, divisorVaries);
    if (fn == Fn::Div)
      return select(negates, -lhs, quotient);
    remainder = lhs - quotient * divisor;
  }
  return fn == Fn::Rem ? remainder
                       : select(signsDiffer(remainder, rhs), remainder + rhs, remainder);
}

Val integerPower(Val x, Val y) {
  Emitter &e = x.emitter();
  Var result(constantLike(x, 1));
  Var square(x);
  Var bits(convert(abs(y), DType::U64) & (~uint64_t{0} >> (64 - 8 * sizeOf(y.dtype()))));
  e.loopWhile([&] { return anyLane(ne(bits.get(), 0)); },
              [&] {
                result.set(
                    select(ne(bits.get() & 1, 0), result.get() * square.get(), result.get()));
                square.set(square.get() * square.get());
                bits.set(bits.get() >> 1);
              });
  return select((y < 0) & ne(abs(x), 1), 0, result.get());
}

/// The instructions are undefined for a count that is not below the width.
Val shift(Fn fn, Val x, Val count) {
  int64_t highest = 8 * sizeOf(x.dtype()) - 1;
  Val inRange = count & highest;
  if (fn == Fn::Shr && isSignedInteger(x.dtype()))
    return x >> select(eq(inRange, count), inRange, highest);
  return select(eq(inRange, count), fn == Fn::Shl ? x << inRange : x >> inRange, 0);
}

Val saturate(Val x, DType dtype) {
  int bits = 8 * static_cast<int>(sizeOf(dtype)) - (isSignedInteger(dtype) ? 1 : 0);
  double beyond = std::ldexp(1.0, bits);
  double lowest = isSignedInteger(dtype) ? -beyond : 0;
  // A float holds the highest of the narrow integers, so it can be clamped before it is converted.
  if (sizeOf(dtype) < sizeOf(DType::I32)) {
    Val number = isSignedInteger(dtype) ? select(isNan(x), 0, x) : x;
    return convert(convert(minimum(maximum(number, lowest), beyond - 1), DType::I32), dtype);
  }
  Val inRange = convert(select(x < beyond, maximum(x, lowest), 0), dtype);
  return select(x >= beyond, ~uint64_t{0} >> (64 - bits), inRange);
}

/// `minimum` and `maximum` pass on a NaN only from their second operand.
Val keepingNan(Val lhs, Val picked) {
  return isFloat(lhs.dtype()) ? select(isNan(lhs), lhs, picked) : picked;
}

} // namespace

Val floorDivide(Val lhs, Val rhs) {
  return lhs / rhs - convert(signsDiffer(lhs % rhs, rhs), lhs.dtype());
}

Val applyFn(Fn fn, ArrayRef<Val> operands, DType result) {
  int64_t lanes = std::ranges::max(llvm::map_to_vector(operands, std::mem_fn(&Val::lanes)));
  Val x = broadcast(operands.front(), lanes);
  Val y = broadcast(operands.back(), lanes);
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
    return divide(fn, x, y, operands.back().lanes() > 1);
  case Fn::Pow:
    return isFloat(result) ? pow(x, y) : integerPower(x, y);
  case Fn::Min: // A constant is usually second, and this order lets LLVM drop its test for NaN.
    return keepingNan(y, minimum(y, x));
  case Fn::Max:
    return keepingNan(y, maximum(y, x));
  case Fn::Neg:
    return -x;
  case Fn::Abs:
    return abs(x);
  case Fn::Sqrt:
    return sqrt(x);
  case Fn::Exp:
    return exp(x);
  case Fn::Expm1:
    return expm1(x);
  case Fn::Log:
    return log(x);
  case Fn::Log1p:
    return log1p(x);
  case Fn::Tanh:
    return tanh(x);
  case Fn::Erf:
    return erf(x);
  case Fn::Sigmoid:
    return sigmoid(x);
  case Fn::Sin:
    return sin(x);
  case Fn::Cos:
    return cos(x);
  case Fn::Atan:
    return atan(x);
  case Fn::Floor:
    return floor(x);
  case Fn::Ceil:
    return ceil(x);
  case Fn::Round:
    return roundToEven(x);
  case Fn::Eq:
    return eq(x, y);
  case Fn::Ne:
    return ne(x, y);
  case Fn::Lt:
    return x < y;
  case Fn::Le:
    return x <= y;
  case Fn::And:
    return x & y;
  case Fn::Or:
    return x | y;
  case Fn::Xor:
    return x ^ y;
  case Fn::Not:
    return ~x;
  case Fn::Shl:
  case Fn::Shr:
    return shift(fn, x, y);
  case Fn::Bitcast:
    return bitcast(x, result);
  case Fn::Select:
    return select(operands[0], operands[1], y);
  case Fn::Cast:
    break;
  }
  return isFloat(x.dtype()) && isInteger(result) ? saturate(x, result) : convert(x, result);
}

} // namespace tw::emit
