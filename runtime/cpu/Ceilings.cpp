#include "runtime/cpu/Ceilings.h"

#include "runtime/core/Workspace.h"
#include "runtime/cpu/ThreadPool.h"
#include "runtime/cpu/VectorRoutines.h"
#include "runtime/support/FloatState.h"

#include <algorithm>
#include <chrono>
#include <cstring>

namespace tw::rt {

/// A task of multiply-adds takes about 30 microseconds, and a round about a millisecond.
constexpr int64_t stepsPerTask = 16384;
constexpr int64_t tasksPerThread = 32;
/// Too much for a core's own caches, and as much as a large activation.
constexpr int64_t copyBytes = int64_t{8} << 20;
constexpr int64_t copyTaskBytes = int64_t{64} << 10;

template <typename Body>
static double bestSeconds(int64_t tasks, size_t threads, std::chrono::milliseconds probeTime,
                          const Body &body) {
  using Clock = std::chrono::steady_clock;
  Clock::duration best = Clock::duration::max();
  Clock::time_point deadline = Clock::now() + probeTime;
  do {
    Clock::time_point start = Clock::now();
    parallelFor(tasks, threads, body);
    best = std::min(best, Clock::now() - start);
  } while (Clock::now() < deadline);
  return std::chrono::duration<double>(best).count();
}

Failure measureCeilings(size_t threads, tw_ceilings &ceilings,
                        std::chrono::milliseconds probeTime) {
  DefaultFloatState floatState;
  const VectorRoutines &routines = hostRoutines();

  int64_t tasks = tasksPerThread * static_cast<int64_t>(threads);
  ceilings.flops_per_second = static_cast<double>(tasks * stepsPerTask * routines.flopsPerStep) /
                              bestSeconds(tasks, threads, probeTime, [&](int64_t, size_t) {
                                routines.multiplyAdd(stepsPerTask);
                              });

  Arena arena;
  TW_RT_TRY(arena.reserve(2 * copyBytes));
  // Pages that were never written would all be the system's one page of zeros.
  std::memset(arena.data(), 1, 2 * copyBytes);
  ceilings.bytes_per_second =
      2.0 * copyBytes /
      bestSeconds(copyBytes / copyTaskBytes, threads, probeTime, [&](int64_t task, size_t) {
        std::byte *from = arena.data() + task * copyTaskBytes;
        routines.copyRows(from, panelBytes, from + copyBytes, copyTaskBytes / panelBytes);
      });
  return nullptr;
}

} // namespace tw::rt
