// What a stored mask does to each block of scores. Bounds on positions say nothing of a mask that
// is loaded, or computed from loaded positions or sequence ids. So a stage before the attention
// evaluates it, once for all heads, and leaves a byte for each block.

#pragma once

#include "codegen/emit/Masking.h"
#include "codegen/gpu/common/ThreadGroup.h"
#include "ir/dialect/Schedules.h"

namespace tw::gpu {

struct AttentionShape;

class MaskMap {
public:
  static constexpr int64_t threads = 512;

  explicit MaskMap(const AttentionShape &shape);

  /// The stage. It returns the number of groups.
  Expr make() const;

  /// Only for a shape with a `storedMask`. `head` binds the indices of the heads.
  Val hides(const Point &head, Val queryBlock, Val keyBlock) const;
  /// Whether `Masking::Unmasked` holds for all of the block's scores.
  Val leavesAlone(const Point &head, Val queryBlock, Val keyBlock) const;

private:
  static constexpr int hiddenFlag = 1, unmaskedFlag = 2;

  Ptr entryOf(const Point &head, Val queryBlock, Val keyBlock) const;
  /// The flags that hold for one score in all heads.
  Val flagsAt(const Point &point) const;

  const AttentionShape &shape;
  Frame &frame;
  GpuEmitter &e;
  /// The indices of the heads that select a mask.
  IndexSet masks;
  Expr blocks;
  Ptr entries;
};

} // namespace tw::gpu
