// The rates that no kernel can beat on this machine.

#pragma once

#include "runtime/Failure.h"

namespace tw::rt {

/// Sets the two rates. `threads` is at least 1.
Failure measureCeilings(size_t threads, tw_ceilings &ceilings);

} // namespace tw::rt
