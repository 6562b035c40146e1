// Pooling and depthwise convolution, on any target.

#pragma once

#include "codegen/emit/Point.h"

namespace tw::emit {

/// Reduces and stores `count` neighbouring windows, from `first` along `window.across`. `point`
/// binds the part's other indices. Where the windows overlap, each element is loaded once.
void storeWindows(const Frame &frame, const Window &window, Point point, Val first, int64_t count);

} // namespace tw::emit
