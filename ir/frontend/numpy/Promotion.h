// The element type in which operands of several types are combined.

#pragma once

#include "ir/frontend/numpy/Term.h"

namespace tw::numpy {

/// NumPy's `result_type`, in which a number counts only if it is of a higher kind than the tensors.
/// Where that widens to a float that neither tensor has, the mix is an error: integers with floats
/// other than f64, and u64 with signed integers.
Expected<DType> commonType(ArrayRef<Term> terms);

/// The same, but wide enough for an integer number that may not fit the tensor's type.
Expected<DType> typeForComparing(ArrayRef<Term> terms);

/// The integers `x`. A run fails where `holds` is false, and names the node and `demand`.
Formula demanding(Value x, const Formula &holds, StringRef demand);

/// A known number becomes a new constant. An integer one must fit an integer `dtype`.
Expected<Value> convert(GraphBuilder &builder, Term term, DType dtype);

/// The type in which a function of real numbers takes `dtype`.
inline DType floatTypeFor(DType dtype) { return isFloat(dtype) ? dtype : DType::F64; }

} // namespace tw::numpy
