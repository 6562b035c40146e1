// A warp's share of a quantised weight on its way from packed tiles, through shared memory, into
// the registers of a tensor core's large operand.

#pragma once

#include "codegen/gpu/common/ThreadGroup.h"
#include "ir/analysis/DecodedProduct.h"

namespace tw::gpu {

/// The order within a tile puts what each thread needs side by side. No schedule changes it.
rt::PackLayout packedLayoutOf(const DecodedProduct::Tiles &tiles);

class StagedWeight {
public:
  /// The warp has `panels` panels from `firstPanel` on, in the matrix at `point`. The packed tiles
  /// are the kernel's extra buffers from `firstBuffer` on. A block is `width` columns wide. Panels
  /// past the last are not copied and hold anything, which reaches only sums that are not stored.
  StagedWeight(ThreadGroup &group, const DecodedProduct &product, const Point &point,
               int64_t firstBuffer, Val firstPanel, int64_t panels, int64_t width);

  /// Starts to copy the tiles of a step, if it `isWanted`. It reads nothing but weights.
  void copy(Ptr slot, Val step, Val isWanted) const;

  /// A thread's part of one panel in one step. A *slice* of the step is the depth of one
  /// instruction. The thread has two columns, eight apart, and the registers of a slice alternate
  /// between them.
  class Panel {
  public:
    /// `point` gives the parameters that are the same for a whole matrix.
    Panel(const StagedWeight &weight, Ptr slot, int64_t number, const Point &point);

    /// The four registers of the codes less their zero point, if that is whole. They are exact.
    SmallVector<Val> integers(int64_t slice);
    /// The four registers of the weight, rounded as its formula says.
    SmallVector<Val> weights(int64_t slice);
    /// As an f32. `column` is 0 or 1.
    Val scale(int64_t slice, int64_t column) {
      return parametersAt(slice, column).get(product.weight.scale);
    }

  private:
    Point &parametersAt(int64_t slice, int64_t column);
    Val unsignedZero(int64_t slice, int64_t column);
    Val subtractInOneStep(Val word, int64_t shift, Val zero) const;
    Val subtractBytesInBf16(Val word, Val zero) const;

    GpuEmitter &e;
    const DecodedProduct &product;
    /// Flipping this bit makes a code unsigned.
    int64_t signBit;
    SmallVector<Val> codeWords;
    /// For each block of the step, and each column.
    SmallVector<Point, 0> parameters;
    /// For each slice, once it has been decoded.
    std::array<SmallVector<Val>, DecodedProduct::slicesInStep> knownIntegers, knownWeights;
  };

private:
  /// What a thread copies in each step.
  struct Chunk {
    const DecodedProduct::Tiles *tiles;
    /// In the first tile of its panel.
    Ptr source;
    Val offset;
    int64_t bytes;
    Val exists;
  };

  GpuEmitter &e;
  const DecodedProduct &product;
  Val lane;
  /// Where each of the product's `tiles` starts in a slot.
  SmallVector<int64_t> starts;
  SmallVector<Chunk> chunks;
};

} // namespace tw::gpu
