// f32 products on tensor cores, with the accuracy of f32.
//
// An f32 is exactly the sum of three bf16s: high, middle and low. Of the nine products of two such
// sums, the three smallest are below 2⁻²⁴ of the whole and are left out. Tensor cores truncate as
// they add, so they sum only one step of the depth, and ordinary additions do the rest.
//
//   three warps beside the producer           each consumer warpgroup
//   for each step:                            for each step:
//     split the right operand's lines           split its own rows, in registers
//     into a second ring                        multiply the parts, and add that to the sums
//
// A prepacked weight needs no such warps: its parts are copied into the first ring.
//
// The parts of an infinity are NaN, and huge values overflow. Either makes a sum that is not
// finite, and the epilogue computes such a sum again in the plain way.

#pragma once

#include "codegen/gpu/cuda/mma/Registers.h"
#include "codegen/gpu/cuda/mma/Ring.h"
#include "codegen/gpu/cuda/mma/SplitWeight.h"
#include "codegen/gpu/cuda/mma/Turns.h"

namespace tw::gpu {

class SplitOperands {
public:
  static constexpr int64_t splitterWarps = ptx::warpsInWarpgroup - 1;

  /// `operands` is the ring that TMA fills, with `rows` lines of the left operand in each slot, and
  /// then `columns` lines of the right one, or their parts.
  SplitOperands(ThreadGroup &group, const Ring &operands, int64_t rows, int64_t columns,
                bool isPrepacked);

  /// For one thread.
  void init(int64_t consumerWarps) const {
    if (!isPrepacked)
      parts.init(consumerWarps, splitterWarps);
  }
  /// Splits the right operand of the step at `position` in the rings. `thread` is this thread's
  /// number among those that do so.
  void splitRight(const MmaProduct &product, Val position, Val thread) const;
  /// Each consumer calls this once, before it multiplies.
  void start(Val warp) const { turns.start(warp / ptx::warpsInWarpgroup); }
  /// The warpgroup's sums over `steps` steps from the position `first`.
  Registers multiply(const MmaProduct &product, Val first, Val steps, Val warp) const;

private:
  /// The registers of the high, the middle and the low parts of the warp's rows in one step.
  std::array<SmallVector<Val>, 3> splitLeft(Val position, Val warp) const;
  bool hasPartsAlongDepth(const MmaProduct &product) const {
    return isPrepacked || product.right.isAlongDepth;
  }
  /// The operand of `wgmma` for one of the three parts in `slot`, from `depth` on.
  Val describePart(const MmaProduct &product, Ptr slot, int64_t part, int64_t depth) const;
  /// Arrives for the whole warp, once TMA and `wgmma` are ordered after its accesses.
  void arrive(const ptx::Barrier &barrier) const;

  GpuEmitter &e;
  Val lane;
  const Ring &operands;
  int64_t rows, columns;
  bool isPrepacked;
  Ring parts;
  Turns turns;
};

/// `sums` of a split product at `point`, with the plain sum in each lane that is not finite.
/// `weight` is null unless it is prepacked.
Val replaceNonFinite(const Product &product, const SplitWeight *weight, const Point &point,
                     Val sums);

} // namespace tw::gpu
