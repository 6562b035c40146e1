// The meaning of the graph's matmuls and convolutions.

#pragma once

#include "ir/dialect/Dialect.h"

namespace tw::interpreter {

/// Each fills `result`, which already has its type and shape. All windows must lie in the input.
void multiply(const Tensor &lhs, const Tensor &rhs, const Tensor &result);
void convolve(ConvOp op, const Tensor &input, const Tensor &weights, const Tensor &result);

} // namespace tw::interpreter
