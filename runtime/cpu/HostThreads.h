// The parallel-for that a host has given, to run tasks on its own threads.

#pragma once

#include "tenweld/runtime.h"

namespace tw::rt {

struct HostThreads {
  /// The calling thread's, or else the process's. Its function is null if there is neither.
  static HostThreads current();

  tw_parallel_for parallelFor = nullptr;
  void *user = nullptr;
};

} // namespace tw::rt
