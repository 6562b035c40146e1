// A thread's registers of one operand of `mma.sync`.
//
// An f32 that must keep its accuracy is split into two tf32s, high and low, which leave out at most
// its last bit. Of their four products, that of the low parts is left out too. Tensor cores
// truncate as they add, so they sum only one step, and ordinary additions do the rest.

#pragma once

#include "codegen/gpu/cuda/Ptx.h"

namespace tw::gpu {

class Fragment {
public:
  /// Registers of F32 are rounded to tf32, unless they are split.
  Fragment(SmallVector<Val> registers, DType dtype, bool isSplit);

  /// `sums` plus the product with the two registers of `rhs` from `first` on.
  SmallVector<Val> times(const Fragment &rhs, size_t first, ArrayRef<Val> sums) const;

private:
  DType dtype;
  /// `low` is empty unless the operand is split.
  SmallVector<Val> high, low;
};

} // namespace tw::gpu
