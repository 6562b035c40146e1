// An operand of `mma.sync` on its way through shared memory.

#pragma once

#include "codegen/gpu/common/ThreadGroup.h"
#include "ir/analysis/MmaProduct.h"

namespace tw::gpu {

/// One step of one side of a block. It lies as TMA would leave it: in lines of 128 bytes that run
/// the way its elements do in memory, with the 16-byte chunks of each eight lines swizzled.
class StagedOperand {
public:
  /// Index `own` runs from `first` across `side` rows or columns, and `depth` is all the depth.
  struct Place {
    unsigned own, depth;
    Val first;
    int64_t side;
    /// A power of two. Lines along the depth need hold only so many of a step's bytes.
    int64_t bytes = MmaProduct::stepBytes;
  };

  StagedOperand(ThreadGroup &group, const MmaOperand &operand, Point point, Place place);

  /// The whole group copies the step that starts at `begin`, or starts to. Past the depth it gives
  /// zeros, and past its own index's extent it repeats the last elements.
  void copy(Ptr to, Val begin) const;
  /// True if `cp.async` can copy it at all sizes.
  bool isAlwaysDirect() const { return obstacle() == 0; }
  /// For such an operand: starts one of `shares` parts of that copy, if `condition` holds.
  void copyShare(Ptr to, Val begin, Val condition, int64_t share, int64_t shares) const;
  /// A warp's registers of an operand of `mma.sync`, for 16 rows or columns and the depth of
  /// one instruction. They start at `base + own` and `depth`, where `base` is a multiple of a power
  /// of two above `own`.
  SmallVector<Val> load(Ptr from, Val base, int64_t own, int64_t depth, bool isRight) const;

private:
  /// What one thread copies at a time.
  struct Chunk {
    /// In elements from the step's corner, and in bytes from the start of its memory.
    Val own, depth, offset;
    /// Binds `own`. Finding a pixel takes divisions, which this keeps out of the steps.
    Point line;
  };

  /// The line that an element is in, and its byte in the line before the swizzle.
  template <typename Number>
  std::pair<Number, Number> locate(Number own, Number depth) const;
  Val offsetOf(Val own, Val depth) const;
  /// `lanes` neighbours from `position`, moved inside the extent of `index`.
  Lanes inside(unsigned index, Val position, int64_t lanes) const;
  /// The point `shift` elements into a chunk, for `lanes` neighbours, moved inside the operand.
  Point pointOf(const Chunk &chunk, Val begin, int64_t shift, int64_t lanes) const;
  /// The operand at that point.
  Val read(const Chunk &chunk, Val begin, int64_t shift, int64_t lanes) const;
  /// Zero at the sizes where `cp.async` can copy it.
  Expr obstacle() const;
  void copyThroughRegisters(Ptr to, Val begin) const;

  ThreadGroup &group;
  const Frame &frame;
  const MmaOperand &operand;
  Point point;
  Place place;
  DType dtype;
  int64_t lineElements, chunkElements;
  /// The extent of the innermost index along the lines.
  Expr run;
  SmallVector<Chunk, 0> chunks;
};

} // namespace tw::gpu
