// Guard bytes: a debugging aid that finds the launch which writes outside its memory.
//
// A program that has them runs each call twice. The first run is a rehearsal, one launch at a time,
// in which each slot, output and scratch area lies between two known patterns. The second is the
// ordinary run, which gives the results.

#pragma once

#include "runtime/core/Executable.h"
#include "runtime/support/Failure.h"

namespace tw::rt {

/// A program has guard bytes if this environment variable is 1 when it is compiled or loaded.
constexpr const char *guardBytesVariable = "TENWELD_GUARD_BYTES";
bool wantsGuardBytes();

/// On each side. It covers several of the widest vectors, and keeps any device's alignment.
constexpr int64_t guardBytes = 1024;

/// `guardBytes` of pattern, then the `bytes` that kernels may write, and the pattern again.
struct GuardedArea {
  static GuardedArea ofSlot(size_t slot, int64_t bytes);
  static GuardedArea ofOutput(const TensorSpec &output, int64_t bytes);
  static GuardedArea ofScratch(int64_t bytes);

  int64_t totalBytes() const { return bytes + 2 * guardBytes; }
  /// `start` is that of the first pattern.
  void writePatterns(std::byte *start) const;
  /// Blames any change in the patterns on the launch at `position`.
  Failure checkPatterns(const std::byte *start, const Executable &executable,
                        size_t position) const;

  /// "slot 2 of the arena"
  std::string name;
  int64_t bytes;
};

} // namespace tw::rt
