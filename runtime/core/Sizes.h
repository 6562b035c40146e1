// From the shapes of a call's inputs to every size that the call needs.

#pragma once

#include "runtime/core/Executable.h"
#include "runtime/support/Failure.h"

#include <algorithm>
#include <span>

namespace tw::rt {

/// Starts the table of sizes, and evaluates the first span. `inputs` must fit the executable's.
Failure evaluateSizes(const Executable &executable, std::span<const tw_tensor *const> inputs,
                      std::vector<int64_t> &sizes, int64_t room = 0);
/// Fills in the span's sizes and checks its guards.
Failure evaluateSpan(const Executable &executable, const Span &span, std::vector<int64_t> &sizes);

struct LaunchMaxima {
  int64_t tasks = 0, scratchBytes = 0;
};

/// The most that any one launch of a call needs. Launches without tasks need nothing.
inline LaunchMaxima maximaOf(std::span<const Launch> launches, std::span<const int64_t> sizes) {
  LaunchMaxima most;
  for (const Launch &launch : launches)
    if (sizes[launch.tasks] > 0)
      most = {std::max(most.tasks, sizes[launch.tasks]),
              std::max(most.scratchBytes, sizes[launch.scratchBytes])};
  return most;
}

/// The error for inputs from which a size follows that is negative or does not fit 64 bits.
Failure impossibleSize(const Executable &executable, std::span<const int64_t> sizes);
/// The error for a tensor of `owner`, whose size follows from `parts` and does not fit the memory.
Failure absurdSize(const Executable &executable, std::span<const int64_t> sizes,
                   std::string_view owner, std::span<const SizeRef> parts, int64_t bytes,
                   int64_t memoryBytes);

} // namespace tw::rt
