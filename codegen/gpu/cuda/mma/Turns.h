// Warpgroups that take turns to start their products (ping-pong scheduling), so that the tensor
// cores have one's work while the others do ordinary arithmetic.

#pragma once

#include "codegen/gpu/cuda/Ptx.h"

namespace tw::gpu {

/// Every warpgroup must take the same number of turns. `own` is the caller's number among them.
struct Turns {
  /// Each warpgroup calls this once, before its first turn.
  void start(Val own) const {
    if (warpgroups > 1)
      e.when(eq(own, warpgroups - 1), [&] { pass(own); });
  }
  void await(Val own) const {
    if (warpgroups > 1)
      ptx::namedSync(e, firstBarrier + own, 2 * ptx::warpgroupThreads);
  }
  void pass(Val own) const {
    if (warpgroups > 1)
      ptx::namedArrive(e, firstBarrier + (own + 1) % warpgroups, 2 * ptx::warpgroupThreads);
  }

  GpuEmitter &e;
  int64_t warpgroups;
  /// Each warpgroup waits at a named barrier of its own, from this one on.
  int64_t firstBarrier = 1;
};

} // namespace tw::gpu
