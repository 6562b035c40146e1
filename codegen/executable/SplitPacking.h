// A packed f32 weight as the three bf16 parts that tensor cores multiply, without loss.
//
// The parts add up to the weight times `splitScale`. Where that is not finite, the high part is
// NaN, and the other two are the upper and the lower half of the weight's bits.

#pragma once

#include "runtime/cpu/Packing.h"

namespace tw {

enum SplitPart : uint8_t { HighPart, MiddlePart, LowPart, SplitPartCount };
/// With this, even a denormal has parts that are normal.
constexpr float splitScale = 0x1p24F;

inline int64_t splitBytesOf(const rt::PackLayout &layout) {
  return layout.packedBytes() / 2 * SplitPartCount;
}

/// Gives `[matrix][tile along k][part][panel][element in tile]`. The layout has one run.
void packSplit(const rt::PackLayout &layout, const std::byte *plain, std::byte *split);
void unpackSplit(const rt::PackLayout &layout, const std::byte *split, std::byte *plain);

} // namespace tw
