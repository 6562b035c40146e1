// A constant right operand that was split at compile time, and is copied as its parts.

#pragma once

#include "codegen/gpu/common/ThreadGroup.h"
#include "codegen/gpu/cuda/Ptx.h"
#include "ir/analysis/MmaProduct.h"

namespace tw::gpu {

class SplitWeight {
public:
  static KernelPlan::PackedInput packingOf(const KernelStructure &structure,
                                           const MmaProduct &product);

  /// `number` is that of its packed input.
  SplitWeight(const Frame &frame, const MmaProduct &product, int64_t number);

  /// The bytes that `load` brings.
  Val countBytes(Val firstColumn, int64_t columns) const;
  /// Starts to copy the parts of one step, which get room for `columns` each.
  void load(Ptr to, Val step, Val firstColumn, int64_t columns, const ptx::Barrier &full) const;
  /// The product's sums at `point`, computed without tensor cores.
  Val plainSums(const Point &point) const;

private:
  Val read(Val run, Val depth, Val column) const;

  const Frame *frame;
  const MmaProduct *product;
  Ptr parts;
  /// The columns that are stored, padding included.
  int64_t width;
};

} // namespace tw::gpu
