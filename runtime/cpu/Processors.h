// How many threads are worth running.

#pragma once

#include "runtime/support/Failure.h"

#include <optional>

namespace tw::rt {

/// The CPU time that this process's control groups allow, in processors, rounded up. `root` is
/// where /proc and /sys are.
std::optional<size_t> processorQuota(const std::string &root);

/// Checks a user's number of threads, and replaces 0 by what the calling thread's affinity mask and
/// the quota allow.
Failure resolveThreads(size_t &threads);

} // namespace tw::rt
