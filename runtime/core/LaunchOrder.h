// The order in which a call runs an executable's launches, on every device.

#pragma once

#include "runtime/core/Executable.h"
#include "runtime/support/Failure.h"

#include <algorithm>
#include <utility>

namespace tw::rt {

/// Calls `run` with the position of each launch of `span` in turn, until it fails. As it goes it
/// counts the loops' steps and sets the kernels' parameters in `sizes`, and swaps entries of
/// `slots`, which says where each slot's memory is. The counters must be 0, and are so again
/// afterwards.
template <typename Place, typename Run>
Failure forEachLaunch(const Executable &executable, const Span &span, std::vector<int64_t> &sizes,
                      std::vector<Place> &slots, Run run) {
  auto runRange = [&](size_t begin, size_t end) -> Failure {
    for (size_t position = begin; position < end; ++position) {
      for (Assignment argument : executable.launches[position].arguments)
        sizes[argument.symbol] = std::max<int64_t>(sizes[argument.value], 0);
      TW_RT_TRY(run(position));
    }
    return nullptr;
  };
  size_t done = span.launches.begin;
  for (const Loop &loop : span.loops.of(executable.loops)) {
    Failure failure = runRange(std::exchange(done, loop.end), loop.begin);
    for (int64_t &step = sizes[loop.counter]; !failure && step < sizes[loop.steps]; ++step) {
      failure = runRange(loop.begin, loop.end);
      for (Swap swap : loop.swaps)
        std::swap(slots[swap.current], slots[swap.next]);
    }
    sizes[loop.counter] = 0;
    if (failure)
      return failure;
  }
  return runRange(done, span.launches.end);
}

} // namespace tw::rt
