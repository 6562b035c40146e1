// The element type in which operands of several types are combined.

#pragma once

#include "codegen/graph/Graph.h"

namespace tw::graph {

/// NumPy's `result_type`, in which a number counts only if it is of a higher kind than the tensors.
/// Integer tensors with float tensors, and u64 with signed integers, are an error.
Expected<DType> commonType(ArrayRef<Term> terms);

/// A known number becomes a new constant. An integer one must fit an integer `dtype`.
Expected<Value> convert(GraphBuilder &builder, Term term, DType dtype);

/// The operands in their common type. A null one stays null.
Expected<SmallVector<Value>> promote(GraphBuilder &builder, ArrayRef<tw_value *> operands);

/// The type in which a function of real numbers takes `dtype`.
inline DType floatTypeFor(DType dtype) { return isFloat(dtype) ? dtype : DType::F64; }

} // namespace tw::graph
