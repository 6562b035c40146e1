// Concrete coordinates, and the values of expressions at them.

#pragma once

#include "ir/dialect/Dialect.h"

namespace tw::interpreter {

/// A position in a tensor or in a kernel's loops, or the sizes that bound one.
using Position = SmallVector<int64_t, 4>;

/// `d<n>` stands for `indices[n]`.
int64_t valueOf(const Expr &expr, const DimValues &dims, ArrayRef<int64_t> indices = {});
Position valuesOf(ArrayRef<Expr> exprs, const DimValues &dims);

/// Where `position` lies in a row-major tensor that broadcasts to the one that it belongs to.
int64_t offsetOf(ArrayRef<int64_t> position, ArrayRef<int64_t> shape);

/// The coordinate that a gather's index names on an axis of `size`, if it is in range.
std::optional<int64_t> coordinateOf(int64_t index, int64_t size);

/// Runs the entries `axes` of `position` over all values below their `extents`, the last fastest,
/// for as long as `visit` returns true. Then restores them.
void sweep(Position &position, ArrayRef<int64_t> axes, ArrayRef<int64_t> extents,
           llvm::function_ref<bool()> visit);

bool isCancelled();
/// Visits the positions of `shape` in row-major order, for as long as `visit` returns true and the
/// compilation is not cancelled.
void forEachPosition(ArrayRef<int64_t> shape, llvm::function_ref<bool(const Position &)> visit);
/// Visits the first position of each row. Constant folding runs maps and transposes over whole
/// weights, so those find their operands once a row.
void forEachRow(const Tensor &tensor, llvm::function_ref<bool(const Position &)> visit);

} // namespace tw::interpreter
