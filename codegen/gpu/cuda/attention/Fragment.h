// A thread's registers of one operand of `mma.sync`.
//
// An f32 that must keep its accuracy is split into parts. Tensor cores truncate as they add, so
// they then sum only one step, and ordinary additions do the rest.

#pragma once

#include "codegen/gpu/cuda/Ptx.h"

namespace tw::gpu {

class Fragment {
public:
  enum class Split : uint8_t {
    /// Registers of F32 are rounded to tf32.
    None,
    /// Two tf32s, which leave out at most the last bit. The low parts' product is left out too.
    InTwo,
    /// Three bf16s that add up exactly, with six of their products as in SplitOperands.h. This is
    /// for scores, whose error the exponential magnifies.
    InThree
  };

  Fragment(SmallVector<Val> registers, DType dtype, Split split);

  /// `sums` plus the product with the two registers of `rhs` from `first` on.
  SmallVector<Val> times(const Fragment &rhs, size_t first, ArrayRef<Val> sums) const;

private:
  DType dtype;
  Split split;
  /// A part for each register, as the bits of an f32. Those that the split lacks are empty.
  SmallVector<Val> high, middle, low;
};

} // namespace tw::gpu
