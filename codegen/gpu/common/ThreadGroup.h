// The threads that run one task, and how they combine their values.

#pragma once

#include "codegen/emit/Point.h"
#include "codegen/emit/Tasks.h"
#include "codegen/executable/KernelPlan.h"
#include "codegen/gpu/common/GpuEmitter.h"

namespace tw::gpu {

using emit::Frame;
using emit::Lanes;
using emit::Point;
using emit::Var;

/// What a generator must call if its launch has prologues. See ir/analysis/Prologues.h.
struct Prologue {
  /// So much behind a shared row may be read too.
  static constexpr int64_t slackBytes = 256;

  /// Computes the left operand of products in shared memory, where its buffer then points. The
  /// group's first `threads` call it once the earlier launch has ended.
  std::function<void(int64_t threads)> shareRow;
  /// Writes the operands of attention for one head. The whole group calls it.
  std::function<void(const Point &head)> writeHead;
};

class ThreadGroup {
public:
  ThreadGroup(GpuEmitter &emitter, Frame &frame, KernelPlan::Stage &launch)
      : e(emitter), frame(frame), launch(launch), size(launch.groupSize),
        thread(emitter.threadId()) {}

  /// The groups that have a thread for each of `count` items.
  Expr groupsFor(const Expr &count) const { return ceilDiv(count, size); }
  /// In the `task`th of those, calls `body` with the number of the thread's item, if it has one.
  void withItem(Val task, const Expr &count, llvm::function_ref<void(Val)> body) const;

  /// A number, and whether it is below the end. If it is not, it repeats the first of its batch.
  using Batch = ArrayRef<std::pair<Val, Val>>;
  /// A loop that takes `count` numbers at a time, so that their loads can be in flight together.
  void forEachInBatches(Val begin, Val end, Val stride, int64_t count,
                        llvm::function_ref<void(Batch)> body) const;

  /// Branches on a size that is 1 or 0, and emits only one side if it is a constant.
  void branch(const Expr &flag, llvm::function_ref<void()> then,
              llvm::function_ref<void()> otherwise) const;

  Ptr share(DType dtype, int64_t count);
  void countShared(int64_t bytes) { sharedUsed += bytes; }
  int64_t sharedBytes() const { return sharedUsed; }

  /// Where launches overlap, a thread may touch global memory only after this, but for weights. It
  /// comes first in a kernel whose generator does not place it.
  void awaitEarlierLaunch() { launch.startsEarly = e.awaitEarlierLaunch(); }

  using Combiner = llvm::function_ref<Val(Val, Val)>;
  /// Combines each of `values`, which are scalars of one type, among each run of `width` threads
  /// that lie `stride` apart. Every thread of a run gets the same bits. The whole group must take
  /// part.
  SmallVector<Val> combine(SmallVector<Val> values, int64_t width, Combiner with,
                           int64_t stride = 1) {
    return meet(std::move(values), width, stride, with, nullptr);
  }
  /// Combines one value in that way. It also folds those of the run's earlier threads into
  /// `before`.
  Val scan(Val value, Val &before, int64_t width, Combiner with);

  GpuEmitter &e;
  Frame &frame;
  KernelPlan::Stage &launch;
  const int64_t size;
  const Val thread;
  Prologue prologue;

private:
  /// `onMeeting` gets each partial result that a thread takes from others, and whether they come
  /// before it.
  SmallVector<Val> meet(SmallVector<Val> values, int64_t width, int64_t stride, Combiner with,
                        llvm::function_ref<void(Val other, Val isEarlier)> onMeeting);

  int64_t sharedUsed = 0;
  /// What `combine` has shared so far, by type and number of values.
  llvm::SmallDenseMap<std::pair<DType, size_t>, Ptr> mailboxes;
};

} // namespace tw::gpu
