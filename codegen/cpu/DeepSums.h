// The sums of a very deep product, whose rounding error must not grow with the depth.

#pragma once

#include "codegen/cpu/Iteration.h"

namespace tw::cpu {

/// A product adds one block of its depth after another to sums in scratch memory. For a deep one
/// this moves those into compensated sums every few blocks, as `emit::Total` does in registers.
class DeepSums {
public:
  /// For up to `count` sums, in whole vectors.
  DeepSums(Frame &frame, const Product &product, int64_t count, int64_t lanes);

  /// `usual`, or less in the calls where the product is deep.
  Expr blockSize(int64_t usual) const;
  /// Call it before the block `number` of `blocks` is added to the first `count` of `sums`.
  void beforeBlock(Val number, Val blocks, Ptr sums, Val count) const;

private:
  const Frame &frame;
  /// 1 or 0.
  Expr isDeep;
  int64_t lanes;
  Ptr settled;
};

} // namespace tw::cpu
