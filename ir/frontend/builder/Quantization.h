// The steps between floats and the integers that stand for them: `real = (integer - zero) * scale`.
// Scales and zero points broadcast to the tensor. Results saturate, and ties go to even.

#pragma once

#include "ir/frontend/builder/Formula.h"

namespace tw {

/// `integers - zero` as i32, which is what an integer product multiplies.
Formula centered(const Formula &integers, const std::optional<Formula> &zero);

/// The integers of type `dtype` nearest to `steps + zero`, where `steps` counts in scales.
Formula quantized(const Formula &steps, const std::optional<Formula> &zero, DType dtype);

/// The i32 `sums` of an integer product, in its result's scale and zero point.
Formula requantized(const Formula &sums, const Formula &lhsScale, const Formula &rhsScale,
                    const Formula &scale, const Formula &zero);

} // namespace tw
