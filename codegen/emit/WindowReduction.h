// Pooling and depthwise convolution, on any target.

#pragma once

#include "codegen/emit/Point.h"

namespace tw::emit {

/// Folds the element at a point into a total, or gives null to leave that to the point.
using FoldTap = llvm::function_ref<Val(Point &, Val total)>;

/// Reduces and stores `count` neighbouring windows, from `first` along `window.across`. `point`
/// binds the part's other indices. Where the windows overlap, each element is loaded once.
void storeWindows(const Frame &frame, const Window &window, Point point, Val first, int64_t count,
                  FoldTap special = nullptr);

} // namespace tw::emit
