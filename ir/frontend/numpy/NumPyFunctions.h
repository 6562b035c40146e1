// NumPy's functions, with its names, result types and rules of indexing. A `name` that is null or
// unknown gives an error that lists the known names.

#pragma once

#include "ir/frontend/numpy/Term.h"

namespace tw::numpy {

/// An elementwise function, such as "add" or "arctanh".
Expected<Term> applyFunction(GraphBuilder &builder, const char *name, ArrayRef<Term> operands);

/// Such as "sum" or "argmax", and "cumsum" or "cumprod".
Formula reduce(const char *name, const Formula &x, ArrayRef<int64_t> axes, bool keepsAxes);
Formula scan(const char *name, const Formula &x, int64_t axis);

/// One size may be -1.
Expected<Value> reshapeWithRest(GraphBuilder &builder, Value x, Shape shape);
/// Unlike `GraphBuilder::expand`, it never gives a larger shape.
Expected<Value> broadcastTo(GraphBuilder &builder, Value x, ArrayRef<Expr> shape);
/// `widths` has the width before and the width after each axis in turn.
Expected<Value> pad(GraphBuilder &builder, Value x, ArrayRef<Expr> widths, Term fill);
/// Python's `x[start:stop:step]` along one axis.
Formula slice(const Formula &x, int64_t axis, const std::optional<Expr> &start,
              const std::optional<Expr> &stop, int64_t step);

/// Any integers as the i64s that gathers take.
Expected<Value> integerIndices(GraphBuilder &builder, Value indices);
/// `take_along_axis`, and `put_along_axis` on a copy. `name` says how to combine an update with the
/// element that it meets, and is null to replace the element.
Expected<Value> takeAlong(GraphBuilder &builder, Value x, Value indices, int64_t axis);
Expected<Value> putAlong(GraphBuilder &builder, const char *name, Value x, Value indices,
                         Term updates, int64_t axis);

} // namespace tw::numpy
