#include "runtime/core/Draws.h"

#include <random>

namespace tw::rt {

/// Multiples of these lie far apart, so the keys of different seeds and calls do not meet. They are
/// the first 64 bits of the fractions of the golden ratio and of the root of 3.
constexpr uint64_t betweenCalls = 0x9e3779b97f4a7c15;
constexpr uint64_t betweenSeeds = 0xbb67ae8584caa73b;

static uint64_t fromSystem() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>()(device);
}

Seed::Seed() : start(fromSystem()) {}

void Seed::set(uint64_t seed) {
  start = repeatableStart = seed * betweenSeeds;
  calls = 0;
}

int64_t Draws::next(bool isRepeatable) {
  constexpr uint64_t keys = uint64_t{1} << 61;
  if (!call)
    call = seed.calls++;
  uint64_t start = isRepeatable ? seed.repeatableStart : seed.start;
  return static_cast<int64_t>((start + *call * betweenCalls + count++) % keys);
}

} // namespace tw::rt
