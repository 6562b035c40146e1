// The steps between floats and the integers that stand for them: `real = (integer - zero) * scale`.
// Scales and zero points broadcast to the tensor. Results saturate, and ties go to even.

#pragma once

#include "ir/frontend/builder/Formula.h"

namespace tw {

/// `integers - zero` as i32, which is what an integer product multiplies.
Formula centered(const Formula &integers, const std::optional<Formula> &zero);

/// `(integers - zero) * scale` as `dtype`. A 16-bit float is computed in f32.
Formula dequantized(const Formula &integers, const Formula &scale,
                    const std::optional<Formula> &zero, DType dtype);

/// The integers of type `dtype` nearest to `steps + zero`, where `steps` counts in scales.
Formula quantized(const Formula &steps, const std::optional<Formula> &zero, DType dtype);

/// The i32 `sums` of an integer product, in its result's scale and zero point.
Formula requantized(const Formula &sums, const Formula &lhsScale, const Formula &rhsScale,
                    const Formula &scale, const std::optional<Formula> &zero, DType dtype);

/// A tensor as u8, with the scalar scale and zero point that cover its elements and 0.
struct QuantizedByRange {
  Formula codes, scale, zero;
};
QuantizedByRange quantizedByRange(const Formula &tensor);

/// The first integers of `bits` bits in `bytes`, in `shape`. See `tw.unpack`. With 8 bits, they are
/// the bytes.
Formula unpacked(const Formula &bytes, int64_t bits, ArrayRef<Expr> shape);
/// The op whose first integers `codes` are, in order; or null.
UnpackOp unpackBehind(Value codes);

} // namespace tw
