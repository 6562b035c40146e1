// Without an instruction for f16, LLVM would call the compiler's library, so the conversion is
// spelled out. No step of it has an f32 denormal, which a GPU may flush.

#include "codegen/emit/Halves.h"

#include "codegen/emit/Emitter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>

namespace tw::emit {
namespace {

namespace arith = mlir::arith;

constexpr int wideFraction = std::numeric_limits<float>::digits - 1;
constexpr int wideBias = std::numeric_limits<float>::max_exponent - 1;
constexpr int halfBits = 16;
/// The bits of an f32's fraction that an f16 lacks.
constexpr int extraBits = wideFraction - Float16::fractionBits;
constexpr int biasGap = wideBias - Float16::exponentBias;
/// Of the smallest normal f16.
constexpr int lowestExponent = 1 - Float16::exponentBias;

Val bitsOf(Val real) { return bitcast(real, DType::U32); }
Val floatOf(Val bits) { return bitcast(bits, DType::F32); }

/// LLVM's own type for f16, in as many lanes as `model` has.
mlir::Type nativeF16(Val model) {
  mlir::Type scalar = model.emitter().builder.getF16Type();
  return model.lanes() == 1 ? scalar : mlir::VectorType::get({model.lanes()}, scalar);
}

Val widenF16(Val bits) {
  Val magnitude = bits & (Float16::signBit - 1);
  // Twice the gap takes the highest exponent to that of f32, where the product leaves it.
  Val normal =
      floatOf((magnitude << extraBits) + (2 * biasGap << wideFraction)) * std::ldexp(1.0, -biasGap);
  Val denormal = convert(bitcast(magnitude, DType::I32), DType::F32) *
                 std::ldexp(1.0, lowestExponent - Float16::fractionBits);
  Val unsignedResult = select(magnitude < (1 << Float16::fractionBits), denormal, normal);
  return floatOf(bitsOf(unsignedResult) | (bits ^ magnitude) << halfBits);
}

/// Adding a power of two whose last bit is worth one step of f16 makes the processor round, and
/// leaves the number of steps in the sum's fraction.
Val roundToF16(Val value) {
  Val magnitude = minimum(abs(value), std::ldexp(1.0, Float16::exponentBias + 1));
  Val exponent = bitsOf(maximum(magnitude, std::ldexp(1.0, lowestExponent))) >> wideFraction;
  Val power = (exponent + extraBits) << wideFraction;
  Val steps = bitsOf(magnitude + floatOf(power)) - power;
  Val bits = ((exponent - (biasGap + 1)) << Float16::fractionBits) + steps;
  constexpr auto nan = std::bit_cast<uint16_t>(std::numeric_limits<Float16>::quiet_NaN());
  return select(isNan(value), nan, bits) | (bitsOf(value) >> halfBits & Float16::signBit);
}

Val roundToBf16(Val value) {
  Val upper = bitsOf(value) >> halfBits;
  Val rounded = (bitsOf(value) + ((1 << (halfBits - 1)) - 1) + (upper & 1)) >> halfBits;
  return select(isNan(value), upper | 1 << (BFloat16::fractionBits - 1), rounded);
}

/// An f64 as the f32 next to it whose last bit is set, unless it is one. Rounding that to fewer
/// bits gives what rounding the f64 would.
Val roundToOdd(Val value) {
  Val nearest = convert(value, DType::F32);
  Val back = convert(nearest, DType::F64);
  Val truncated = bitsOf(nearest) - convert(abs(back) > abs(value), DType::U32);
  return floatOf(truncated | convert(ne(back, value), DType::U32));
}

/// True of a float that is made from integers and constants alone, in at most `steps` steps.
bool comesFromIntegers(Value value, int steps = 8) {
  Operation *op = value.getDefiningOp();
  if (!op || steps == 0 || !mlir::isPure(op) || isa<mlir::LLVM::InlineAsmOp>(op))
    return false;
  auto isWhole = [&](Value operand) {
    return !isa<mlir::FloatType>(mlir::getElementTypeOrSelf(operand)) ||
           comesFromIntegers(operand, steps - 1);
  };
  return !isa<arith::BitcastOp>(op) && llvm::all_of(op->getOperands(), isWhole);
}

/// `wide` is `half` as an f32. LLVM 22 drops a round trip through f16 if the number was an integer
/// with few bits that can be set, even if it is too large for f16. So that case is spelled out.
Val keepingOverflow(Val wide, Val half) {
  constexpr double roundsToInfinity = 65520;
  auto bits = half.value().getDefiningOp<arith::BitcastOp>();
  auto rounding = bits ? bits.getIn().getDefiningOp<arith::TruncFOp>() : nullptr;
  if (!rounding || !comesFromIntegers(rounding.getIn()))
    return wide;
  Val before(half.emitter(), rounding.getIn(), DType::F32);
  return select(abs(before) >= roundsToInfinity, before * infinity, wide);
}

} // namespace

Val widenHalf(Val half) {
  Emitter &e = half.emitter();
  if (half.dtype() == DType::F16 && e.conventions.convertsF16) {
    Value native = e.create<arith::BitcastOp>(nativeF16(half), half.value());
    Val wide(e, e.create<arith::ExtFOp>(e.typeFor(DType::F32, half.lanes()), native), DType::F32);
    return keepingOverflow(wide, half);
  }
  Val bits = convert(bitcast(half, DType::U16), DType::U32);
  return half.dtype() == DType::F16 ? widenF16(bits) : floatOf(bits << halfBits);
}

Val roundToHalf(Val value, DType dtype) {
  Emitter &e = value.emitter();
  if (value.dtype() == DType::F64)
    value = roundToOdd(value);
  if (dtype == DType::F16 && e.conventions.convertsF16) {
    Value native = e.create<arith::TruncFOp>(nativeF16(value), value.value());
    return {e, e.create<arith::BitcastOp>(e.typeFor(dtype, value.lanes()), native), dtype};
  }
  return bitcast(convert(dtype == DType::F16 ? roundToF16(value) : roundToBf16(value), DType::U16),
                 dtype);
}

} // namespace tw::emit
