// The discrete Fourier transform.

#pragma once

#include "ir/frontend/builder/Formula.h"

namespace tw {

struct Fourier {
  /// The signal is cut, or filled with zeros, to this length.
  Expr length;
  /// How many of the result's `length` elements are wanted.
  Expr count;
  /// The sign of the exponent. Neither direction divides by the length.
  int64_t sign = -1;
  /// 2 for complex results, and 1 for their real parts.
  int64_t parts = 2;
};

/// `signal` is `[..., samples, 1]` if it is real and `[..., samples, 2]` if it is complex, in f32
/// or f64. The result is `[..., count, parts]`.
Expected<Value> fourierTransform(GraphBuilder &graph, Value signal, const Fourier &form);

} // namespace tw
