// Formulas on the bits of 16-bit floats.

#pragma once

#include "ir/frontend/builder/Formula.h"

namespace tw::onnx {

/// The bits of a 16-bit float of type `dtype`, as u16.
Formula bitsOfHalf(const Formula &half, DType dtype);
/// The 16-bit float of type `dtype` that has the low bits of an integer.
Formula halfWithBits(const Formula &narrow, DType dtype);

} // namespace tw::onnx
