// Lets the compiler's lower layers use several threads. Only the runtime can start those, and these
// layers do not depend on the runtime.

#pragma once

#include "llvm/ADT/STLFunctionalExtras.h"

#include <atomic>

namespace tw {

/// Runs the work on the calling thread, and on as many others as there are cores and jobs for.
using ThreadRunner = void (*)(size_t jobs, llvm::function_ref<void()> work);
inline constinit std::atomic<ThreadRunner> threadRunner = nullptr;

/// Calls `job` once with each number below `count`, in no fixed order.
inline void forEachInParallel(size_t count, llvm::function_ref<void(size_t)> job) {
  std::atomic<size_t> next = 0;
  auto work = [&] {
    for (size_t number = next++; number < count; number = next++)
      job(number);
  };
  ThreadRunner runner = threadRunner;
  runner ? runner(count, work) : work();
}

} // namespace tw
