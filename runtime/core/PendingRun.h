// Runs that were put into a caller's stream, and what they keep alive until they are done.

#pragma once

#include "runtime/core/Streams.h"

struct tw_pending {};

namespace tw::rt {

class Program;

/// What a `tw_pending` is. A workspace uses it again once the caller has finished it.
class PendingRun : public tw_pending {
public:
  explicit PendingRun(std::unique_ptr<GpuFence> fence) : fence(std::move(fence)) {}

  /// Waits, and gives the run's error. The caller must not use the object afterwards.
  Failure finish();

  const std::unique_ptr<GpuFence> fence;

private:
  friend class PendingRuns;

  std::atomic<bool> isHeld = false;
  /// While the caller holds it, it outlives its workspace, and keeps the kernels and weights.
  std::shared_ptr<PendingRun> self;
  std::shared_ptr<const Program> program;
};

/// The runs that use one workspace's memory, each after the one before.
class PendingRuns {
public:
  PendingRuns() = default;
  PendingRuns(const PendingRuns &) = delete;
  PendingRuns &operator=(const PendingRuns &) = delete;
  ~PendingRuns() { wait(); }

  bool areDone() {
    if (last && last->fence->isPassed())
      last = nullptr;
    return !last;
  }
  bool endIn(StreamHandle stream) const { return last && lastStream == stream; }
  /// Waits for all runs. Their errors are left for `PendingRun::finish` to report.
  void wait();

  /// Starts a run: makes `stream` wait for the earlier ones. It does so even if the last
  /// run had the same handle, which may name another stream by now.
  Failure begin(StreamHandle stream) const { return last ? last->fence->precede(stream) : nullptr; }
  /// Ends a run of `program`, and gives it to the caller. `fault` is null if it can have none.
  FailureOr<PendingRun *> end(GpuStreams &streams, StreamHandle stream, const GpuMemory *fault,
                              std::shared_ptr<const Program> program);

private:
  /// A pool, which grows to the most runs that callers have held at once.
  std::vector<std::shared_ptr<PendingRun>> runs;
  /// Null once it is known to be done.
  PendingRun *last = nullptr;
  StreamHandle lastStream = nullptr;
};

} // namespace tw::rt
