// The convolutions that Winograd's method can run.

#pragma once

#include "ir/analysis/KernelStructure.h"

namespace tw {

/// A kernel's only product, whose left operand is a window of 3 by 3 pixels that moves one pixel at
/// a time, with each pixel's channels side by side.
struct Stencil {
  static std::optional<Stencil> match(const KernelStructure &structure);

  /// A kernel takes the weights of this many filters, one panel of f32, to stand for all of them.
  static constexpr int64_t sampledFilters = 16;

  Product product;
  LoadOp input, weights;
  /// The indices that move the window. Any others number the images.
  unsigned y, x;
  int64_t channels;
};

} // namespace tw
