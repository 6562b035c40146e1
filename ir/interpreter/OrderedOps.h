// The meaning of the graph's scatters, scans, sorts and Fourier transforms.

#pragma once

#include "ir/interpreter/Scalar.h"

namespace tw::interpreter {

/// Each fills `result`, which already has its type and shape.
Error scatter(ScatterOp op, ArrayRef<Tensor> operands, const Tensor &result);
Error scan(ScanOp op, const Tensor &input, const Tensor &result);
Error sort(SortOp op, const Tensor &input, const Tensor &result);
Error fourier(FourierOp op, const Tensor &input, const Tensor &result);

/// What an update leaves in place of `old`.
Scalar update(std::optional<Fn> fn, Scalar old, Scalar value, DType dtype);
/// The positions in `keys`, in the order of `tw.sort`.
SmallVector<int64_t> sortedPositions(ArrayRef<Scalar> keys, DType dtype, bool descending);

/// The first `places` elements of the transform of `row`, as in `tw.fourier`.
SmallVector<Scalar, 0> spectrumOf(ArrayRef<Scalar> row, DType dtype, int64_t places, bool isInverse,
                                  bool isFromReal, bool isToReal);

} // namespace tw::interpreter
