// The runtime's own vector loops, in a version for each instruction set.

#pragma once

#include "runtime/cpu/Cpu.h"
#include "runtime/cpu/Packing.h"

#include <string_view>

namespace tw::rt {

struct VectorRoutines {
  /// Writes `rows` rows of `panelBytes` each, one after the other, to the aligned `to`. `from` may
  /// have any alignment, and `stride` is in bytes.
  using FillRows = void (*)(const std::byte *from, int64_t stride, std::byte *to, int64_t rows);

  /// A multiple of this many rows can be transposed.
  static constexpr int64_t transposeRows = 4;

  /// From contiguous rows that lie `stride` apart.
  FillRows copyRows;
  /// From contiguous columns, of 4-byte or 8-byte elements, that lie `stride` apart.
  FillRows transpose4, transpose8;
  /// Keeps the multiply-add units full for `steps` steps. The result only keeps the work alive.
  float (*multiplyAdd)(int64_t steps);
  int64_t flopsPerStep;
};

/// For SSE2 or NEON, which every processor of its kind has.
extern const VectorRoutines baselineRoutines;
#ifdef __x86_64__
extern const VectorRoutines avx2Routines, avx512Routines;
#endif

/// The widest version that this machine runs.
inline const VectorRoutines &hostRoutines() {
#ifdef __x86_64__
  static const std::string_view arch = Cpu::host().level();
  if (arch == "x86-64-v4")
    return avx512Routines;
  if (arch == "x86-64-v3")
    return avx2Routines;
#endif
  return baselineRoutines;
}

} // namespace tw::rt
