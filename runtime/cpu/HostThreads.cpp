// The host gets one part of a job for each thread that the job may use. A part has no tasks of its
// own, but takes them while any are left. So the job ends at once however the host schedules the
// parts, even one after the other.

#include "runtime/cpu/HostThreads.h"

#include "runtime/support/FloatState.h"
#include "tenweld/runtime.h"

#include <algorithm>
#include <atomic>

namespace tw::rt {
namespace {

tw_parallel_for hostFunction = nullptr;
void *hostUser = nullptr;

/// A part takes this fraction of its even share of what is left. Long runs at first keep
/// neighbouring tasks together, and short ones at the end let the parts finish together.
constexpr int64_t takesPerShare = 2;

struct Job {
  TaskFunction function;
  void *context;
  int64_t tasks, parts;
  std::atomic<int64_t> firstUntaken = 0;
};

void runPart(void *context, size_t part) {
  auto &job = *static_cast<Job *>(context);
  DefaultFloatState floatState;
  for (int64_t task = job.firstUntaken; task < job.tasks; task = job.firstUntaken) {
    int64_t end = task + std::max<int64_t>((job.tasks - task) / (takesPerShare * job.parts), 1);
    if (job.firstUntaken.compare_exchange_weak(task, end))
      for (; task < end; ++task)
        job.function(job.context, task, part);
  }
}

} // namespace

bool tryRunOnHostThreads(int64_t tasks, size_t threads, TaskFunction function, void *context) {
  if (!hostFunction)
    return false;
  Job job{function, context, tasks, static_cast<int64_t>(threads)};
  hostFunction(hostUser, threads, runPart, &job);
  return true;
}

} // namespace tw::rt

void tw_set_parallel_for(tw_parallel_for function, void *user) {
  tw::rt::hostFunction = function;
  tw::rt::hostUser = user;
}
