// Formulas on the bits of elements.

#pragma once

#include "ir/frontend/builder/Formula.h"

namespace tw::onnx {

inline Formula operator<<(const Formula &x, const Operand &count) {
  return Formula::map(Fn::Shl, {x, count});
}
inline Formula operator>>(const Formula &x, const Operand &count) {
  return Formula::map(Fn::Shr, {x, count});
}

inline Formula bitcast(const Formula &x, DType dtype) {
  return x.then(&GraphBuilder::bitcast, dtype);
}

/// The bits of a 16-bit float of type `dtype`, as u16.
Formula bitsOfHalf(const Formula &half, DType dtype);
/// The 16-bit float of type `dtype` that has the low bits of an integer.
Formula halfWithBits(const Formula &narrow, DType dtype);

} // namespace tw::onnx
