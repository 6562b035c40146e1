// Kernels hold 16-bit floats as f32, so their bits are found from those of an f32.

#include "ir/frontend/onnx/Bits.h"

namespace tw::onnx {

/// An f16's exponent and fraction lie this much higher in an f32,
constexpr int64_t f16Shift = 13;
/// and stand there for a number that is smaller by this factor, denormal or not.
constexpr double f16Scale = 0x1p112;
constexpr int64_t f16Magnitude = 0x7fff;
constexpr int64_t f16Infinity = 0x7c00;
constexpr int64_t f32Infinity = 0x7f800000;

Formula bitsOfHalf(const Formula &half, DType dtype) {
  Formula x = half.real();
  Formula upper = x.bitcast(DType::U32) >> 16;
  if (dtype == DType::BF16)
    return upper.to(DType::U16);
  Formula magnitude = select(abs(x) >= 0, x * (1 / f16Scale), x).bitcast(DType::U32) >> f16Shift;
  return ((upper & ~f16Magnitude) | (magnitude & f16Magnitude)).to(DType::U16);
}

Formula halfWithBits(const Formula &narrow, DType dtype) {
  Formula bits = narrow.to(DType::U16).to(DType::U32);
  if (dtype == DType::BF16)
    return (bits << 16).bitcast(DType::F32).to(dtype);
  Formula magnitude = bits & f16Magnitude;
  Formula wide = ((bits ^ magnitude) << 16) | (magnitude << f16Shift);
  return select(magnitude < f16Infinity, wide.bitcast(DType::F32) * f16Scale,
                (wide | f32Infinity).bitcast(DType::F32))
      .to(dtype);
}

} // namespace tw::onnx
