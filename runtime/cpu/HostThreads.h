// Running tasks on the threads of a host that has given its own parallel-for.

#pragma once

#include "runtime/cpu/ThreadPool.h"

namespace tw::rt {

/// `parallelFor` on the host's threads. False, with nothing run, if `tw_set_parallel_for` has
/// given none.
bool tryRunOnHostThreads(int64_t tasks, size_t threads, TaskFunction function, void *context);

} // namespace tw::rt
