// The process's one pool of threads. Workers start when they are first needed, spin briefly after
// their last task and then sleep. A child of `fork` starts its own.

#pragma once

#include <cstddef>
#include <cstdint>

namespace tw::rt {

constexpr size_t maxThreads = 1024;

/// `thread` is below the job's number of threads, and no two tasks that run at once share it.
using TaskFunction = void (*)(void *context, int64_t task, size_t thread);

/// Runs the tasks below `tasks` on at most `threads` threads, the caller among them, and returns
/// when all are done. Each thread runs a contiguous range in ascending order, and then helps others
/// from the far ends of theirs. If another caller has the pool, this one runs all its tasks itself.
/// A host's own parallel-for, if there is one, takes the pool's place. With `descends`, a thread
/// has the same range but starts at its other end.
void parallelFor(int64_t tasks, size_t threads, TaskFunction function, void *context,
                 bool descends = false);

/// The same for `body(task, thread)`.
template <typename Body>
void parallelFor(int64_t tasks, size_t threads, Body body, bool descends = false) {
  parallelFor(
      tasks, threads,
      [](void *context, int64_t task, size_t thread) {
        (*static_cast<Body *>(context))(task, thread);
      },
      &body, descends);
}

} // namespace tw::rt
