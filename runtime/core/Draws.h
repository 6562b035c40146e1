// The keys of a model's random numbers. Kernels turn a key and an element's position into a number,
// so no result depends on which thread computes it.

#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

namespace tw::rt {

/// A model's seed, and how many of its calls have drawn since it was set. Thread-safe.
class Seed {
public:
  /// Until `set`, the seed comes from the system.
  Seed();

  /// Starts the sequence of calls anew.
  void set(uint64_t seed);

private:
  friend class Draws;

  /// The first key of the first call, for plain draws and for repeatable ones.
  std::atomic<uint64_t> start, repeatableStart = 0;
  std::atomic<uint64_t> calls = 0;
};

/// The keys of one call, which are consecutive numbers. A call that draws none leaves the seed
/// alone.
class Draws {
public:
  explicit Draws(Seed &seed) : seed(seed) {}

  /// It is below 2^61.
  int64_t next(bool isRepeatable);
  /// Gives the same keys again, for another try at the call.
  void rewind() { count = 0; }

private:
  Seed &seed;
  std::optional<uint64_t> call;
  uint64_t count = 0;
};

} // namespace tw::rt
