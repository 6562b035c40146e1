// The threads that run one task, and how they combine their values.

#pragma once

#include "codegen/emit/Point.h"
#include "codegen/emit/Tasks.h"
#include "codegen/gpu/GpuEmitter.h"

namespace tw::gpu {

using emit::Frame;
using emit::Lanes;
using emit::Point;
using emit::Var;

class ThreadGroup {
public:
  ThreadGroup(GpuEmitter &emitter, Frame &frame, int64_t size)
      : e(emitter), frame(frame), size(size), thread(emitter.threadId()) {}

  Ptr share(DType dtype, int64_t count);
  int64_t sharedBytes() const { return sharedUsed; }

  /// Combines each of `values`, which are scalars of one type, among each run of `width` threads.
  /// Every thread of a run gets the same bits. The whole group must take part.
  SmallVector<Val> combine(SmallVector<Val> values, int64_t width,
                           llvm::function_ref<Val(Val, Val)> with);

  GpuEmitter &e;
  Frame &frame;
  const int64_t size;
  const Val thread;

private:
  int64_t sharedUsed = 0;
  /// What `combine` has shared so far, by type and number of values.
  llvm::SmallDenseMap<std::pair<DType, size_t>, Ptr> mailboxes;
};

} // namespace tw::gpu
