// The convolutions that Winograd's method can run.

#pragma once

#include "ir/KernelStructure.h"

namespace tw {

/// A kernel's only product, whose left operand is a window of 3 by 3 pixels that moves one pixel at
/// a time, with each pixel's channels side by side.
struct Stencil {
  static std::optional<Stencil> match(const KernelStructure &structure);

  Product product;
  LoadOp input, weights;
  /// The indices that move the window. Any others number the images.
  unsigned y, x;
  int64_t channels;
};

} // namespace tw
