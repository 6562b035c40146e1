// The runtime's own vector loops, in a version for each instruction set.

#pragma once

#include "runtime/Packing.h"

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

extern const VectorRoutines sse2Routines, avx2Routines, avx512Routines;

/// The widest version that this machine's feature bits allow.
inline const VectorRoutines &hostRoutines() {
  // Unlike xsimd's detection, this also asks whether the system saves the wide registers.
  if (__builtin_cpu_supports("x86-64-v4"))
    return avx512Routines;
  if (__builtin_cpu_supports("x86-64-v3"))
    return avx2Routines;
  return sse2Routines;
}

} // namespace tw::rt
