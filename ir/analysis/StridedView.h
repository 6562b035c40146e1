// An access as a tensor with strides, which is how a GPU's copy engines address memory.

#pragma once

#include "ir/analysis/KernelStructure.h"

namespace tw {

struct StridedView {
  struct Axis {
    unsigned index;
    /// The stride is in elements.
    Expr extent, stride;
  };

  /// The axes are those of `indices` that a load or a store varies with, in that order. Nothing
  /// unless the first of `indices` steps by one element, the others step evenly, no other index
  /// takes part, and it is the same view at each step of a loop.
  static std::optional<StridedView> of(Operation *access, ArrayRef<unsigned> indices);

  /// The widest access, on which each run along the first axis has to start.
  static constexpr int64_t alignment = 16;
  /// Zero where each does and no stride is negative, and otherwise positive.
  Expr misalignment() const;

  /// The position of the kernel's argument.
  unsigned buffer;
  DType dtype;
  Expr offset;
  SmallVector<Axis> axes;
};

} // namespace tw
