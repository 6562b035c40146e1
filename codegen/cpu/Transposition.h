// Work on data that lie across the lanes which the result needs.

#pragma once

#include "codegen/cpu/Iteration.h"

namespace tw::cpu {

/// The sums of `lhs * rhs` along `depth`, for the `lanes` of `others` from `first` on. Only `rhs`
/// varies with those, and past their end the last is repeated.
Val dotEach(const Point &point, Value lhs, Value rhs, const Span &depth, const Span &others,
            Val first, int64_t lanes);

/// Transposes as many vectors as each has lanes.
SmallVector<Val> transpose(SmallVector<Val> vectors);

/// Evaluates `value` over `rows` and `columns`, and stores it a vector of columns at a time at
/// `target(row, column)`, both counted from the spans' starts. It reads along whichever index is
/// contiguous. The target must have room for both sizes rounded up to whole vectors; that padding
/// gets zeros or copies of other elements. Each vector passes through `convert`, if that is given.
void copyBlock(const Frame &frame, const Point &point, Value value, const Span &rows,
               const Span &columns, int64_t lanes, llvm::function_ref<Ptr(Val, Val)> target,
               llvm::function_ref<Val(Val)> convert = nullptr);

} // namespace tw::cpu
