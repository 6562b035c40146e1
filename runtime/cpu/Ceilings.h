// The rates that no kernel can beat on this machine.

#pragma once

#include "runtime/support/Failure.h"

#include <chrono>

namespace tw::rt {

/// Sets the two rates. `threads` is at least 1. Each probe repeats for `probeTime` and keeps its
/// best round, which noise can only have slowed.
Failure measureCeilings(size_t threads, tw_ceilings &ceilings,
                        std::chrono::milliseconds probeTime = std::chrono::milliseconds(50));

} // namespace tw::rt
