// The roofline model: a launch is limited by its arithmetic or by its memory traffic, whichever
// takes longer at the device's peak rates.

#pragma once

#include "runtime/core/Executable.h"

#include <algorithm>
#include <span>

namespace tw::rt {

struct Roofline {
  /// For a launch in a loop, this counts all of its steps.
  double secondsFor(std::span<const Launch> launches, std::span<const int64_t> sizes) const {
    double seconds = 0;
    for (const Launch &launch : launches)
      seconds += std::max(static_cast<double>(sizes[launch.flops]) / flopsPerSecond,
                          static_cast<double>(sizes[launch.bytes]) / bytesPerSecond);
    return seconds;
  }

  double flopsPerSecond, bytesPerSecond;
};

} // namespace tw::rt
