// Single elements, and the functions of `tw.map` on them.

#pragma once

#include "ir/dialect/Dialect.h"

namespace tw::interpreter {

/// One element, widened without loss. Its type is known from elsewhere: a float uses `real`, and an
/// integer or a bool uses `integer`, where a u64 keeps its bits.
struct Scalar {
  double real = 0;
  int64_t integer = 0;
};

/// Element `offset` of an array, which need not be aligned.
Scalar readScalar(DType dtype, const void *elements, int64_t offset);
inline Scalar readScalar(const Tensor &tensor, int64_t offset) {
  return readScalar(tensor.dtype, tensor.data.get(), offset);
}
/// The integer number `offset` of those of `bits` bits in a tensor of bytes. See `tw.unpack`.
Scalar readField(const Tensor &bytes, int64_t bits, int64_t offset);
void writeScalar(const Tensor &tensor, int64_t offset, Scalar value);

/// Rounds a float and wraps an integer.
Scalar narrowTo(DType dtype, Scalar value);

/// `fn` of `operands`, the last of which has type `from`, as a value of type `to`. Gives nothing
/// for an integer division by zero.
std::optional<Scalar> apply(Fn fn, ArrayRef<Scalar> operands, DType from, DType to);

/// A reduction in progress. Floats stay in double until the end, and a sum of them is compensated.
class Accumulator {
public:
  Accumulator(Fn fn, DType dtype);

  void add(Scalar value);
  void addProduct(Scalar lhs, Scalar rhs);
  Scalar result() const;
  /// A sum of floats over `count`, rounded once.
  Scalar mean(int64_t count) const;

private:
  Fn fn;
  DType dtype;
  Scalar total;
  /// What rounding has taken from a sum of floats.
  double lost = 0;
};

} // namespace tw::interpreter
