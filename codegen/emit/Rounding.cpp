#include "codegen/emit/Rounding.h"

#include "ir/analysis/Quantizer.h"

#include <cmath>

namespace tw::emit {
namespace {

/// A quantiser whose zero point is known to be one of its own integers.
class Rounding {
public:
  static std::optional<Rounding> match(Value value) {
    std::optional<Quantizer> quantizer = Quantizer::match(value);
    if (!quantizer)
      return std::nullopt;
    Rounding rounding(*quantizer, dtypeOf(value));
    return rounding.hasWholeZero() ? std::optional(rounding) : std::nullopt;
  }

  /// The integers themselves.
  Val integers(Point &point) const {
    Val steps = point.get(quantizer.steps);
    Val zero = zeroAt(point, steps.emitter());
    const Conventions &cpu = steps.emitter().conventions;
    if (cpu.vectorBytes == 0 || cpu.isArm || isSignedInteger(dtype)) {
      // Adding this rounds a small f32, ties to even, and leaves the integer in the sum's low bits.
      constexpr double shifter = 0x1.8p23;
      return convert(
          bitcast(clamped(steps, zero) + shifter, DType::I32) + convert(zero, DType::I32), dtype);
    }
    // x86 converts a NaN, and whatever is too low, to the lowest i32. The instructions that narrow
    // integers then clamp them at no cost.
    steps = minimum(highest, steps);
    Val whole =
        intrinsic("llvm.lrint", DType::I32, steps.lanes(), steps) + convert(zero, DType::I32);
    return convert(minimum(maximum(whole, 0), highest), dtype);
  }

  /// `integers - offset` as floats, without a way through the integers.
  Val floats(Point &point, double offset) const {
    Val steps = point.get(quantizer.steps);
    Val zero = zeroAt(point, steps.emitter());
    // The sum also turns the -0 that rounding may give into 0.
    return roundToEven(clamped(steps, zero)) + (zero - offset);
  }

private:
  Rounding(Quantizer quantizer, DType dtype) : quantizer(quantizer), dtype(dtype) {
    double count = std::ldexp(1.0, CHAR_BIT * static_cast<int>(sizeOf(dtype)));
    lowest = isSignedInteger(dtype) ? -count / 2 : 0;
    highest = lowest + count - 1;
  }

  bool hasWholeZero() const {
    if (!quantizer.zero)
      return true;
    if (MapOp cast = definedByMap(quantizer.zero, Fn::Cast))
      return dtypeOf(cast.getInputs().front()) == dtype;
    std::optional<double> zero = splatOf(quantizer.zero);
    return zero && *zero >= lowest && *zero <= highest && std::trunc(*zero) == *zero;
  }

  Val zeroAt(Point &point, Emitter &e) const {
    return quantizer.zero ? point.get(quantizer.zero) : e.constant(0, DType::F32);
  }

  /// A NaN becomes the steps that give the integer 0.
  Val clamped(Val steps, Val zero) const {
    Val number = isSignedInteger(dtype) ? select(isNan(steps), -zero, steps) : steps;
    return minimum(maximum(number, lowest - zero), highest - zero);
  }

  Quantizer quantizer;
  DType dtype;
  double lowest, highest;
};

} // namespace

Val computeQuantization(Point &point, MapOp op) {
  if (std::optional<Rounding> rounding = Rounding::match(op))
    return rounding->integers(point);
  if (op.getFn() != Fn::Cast || dtypeOf(op) != DType::F32)
    return {};
  Value whole = op.getInputs().front();
  std::optional<double> offset = 0;
  if (MapOp difference = definedByMap(whole, Fn::Sub); difference && dtypeOf(whole) == DType::I32) {
    whole = difference.getInputs().front();
    offset = splatOf(difference.getInputs().back());
  }
  if (MapOp widening = definedByMap(whole, Fn::Cast); widening && dtypeOf(whole) == DType::I32)
    whole = widening.getInputs().front();
  std::optional<Rounding> rounding = Rounding::match(whole);
  bool isShorter = rounding && whole.hasOneUse() && offset && std::abs(*offset) <= UINT16_MAX;
  return isShorter ? rounding->floats(point, *offset) : Val();
}

} // namespace tw::emit
