#include "runtime/core/PendingRun.h"

#include "runtime/core/Program.h"

#include <algorithm>
#include <utility>

namespace tw::rt {

Failure PendingRun::finish() {
  std::shared_ptr<PendingRun> keptSelf = std::move(self);
  ProgramRef keptProgram = std::move(program);
  Failure failure = fence->wait();
  Fault fault = failure ? Fault() : fence->fault();
  isHeld.store(false, std::memory_order_release);
  return fault.site == 0 ? std::move(failure) : failureOnGpu(fault, *keptProgram->executable);
}

void PendingRuns::wait() {
  if (last)
    std::exchange(last, nullptr)->fence->wait();
}

FailureOr<PendingRun *> PendingRuns::end(GpuStreams &streams, StreamHandle stream,
                                         const GpuMemory *fault, ProgramRef program) {
  auto found = std::ranges::find_if(
      runs, [](const auto &run) { return !run->isHeld.load(std::memory_order_acquire); });
  if (found == runs.end()) {
    std::unique_ptr<GpuFence> fence = TW_RT_TRY(streams.makeFence());
    found = runs.insert(found, std::make_shared<PendingRun>(std::move(fence)));
  }
  PendingRun &run = **found;
  TW_RT_TRY(run.fence->record(stream, fault));
  run.isHeld = true;
  run.self = *found;
  run.program = std::move(program);
  last = &run;
  lastStream = stream;
  return &run;
}

} // namespace tw::rt
