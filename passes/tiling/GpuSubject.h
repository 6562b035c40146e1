// What the formulas for a GPU's schedules share.

#pragma once

#include "ir/analysis/Walk.h"
#include "passes/tiling/ChooseSchedule.h"

#include <bit>

namespace tw::tiling {

/// Enough warps for a multiprocessor to switch among, and few enough that several groups fit on it.
constexpr int64_t usualThreads = 256;
/// The lanes of a product's vectors, and of any other that does not hold narrower elements.
constexpr int64_t usualLanes = 4;
/// Groups that keep a large GPU's hundred or so multiprocessors busy, and their threads.
constexpr int64_t enoughGroups = 256, enoughThreads = enoughGroups * usualThreads;

inline int64_t powerOfTwoBelow(int64_t number) {
  return static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(number, 1)));
}
inline int64_t powerOfTwoAbove(int64_t number) {
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max<int64_t>(number, 1)));
}

struct GpuSubject : Subject {
  int64_t guess(IndexSet indices) const { return volumeOr(indices, typicalExtent.gpu); }
  /// `wanted`, or the most that a group may have.
  int64_t threads(int64_t wanted = usualThreads) const {
    return std::min(wanted, powerOfTwoBelow(gpu.maxGroupSize));
  }
  bool usesTensorCores() const {
    return gpu.hasTensorCores() && enabled.has(Optimization::TensorCores);
  }
  /// The lanes of a vector of the kernel's widest results.
  int64_t widestLanes() const;
  /// Vectors pay only if every row starts on one.
  int64_t lanesAlong(unsigned index) const { return lanesAlong(index, widestLanes()); }
  int64_t lanesAlong(unsigned index, int64_t lanes) const;

  const GpuTarget &gpu;
};

/// `input` is the value whose reads should lie beside one another.
mlir::Attribute scheduleGpuRows(const GpuSubject &subject, const RowProgram &rows, Value input);
mlir::Attribute scheduleGpuWalk(const GpuSubject &subject, const Walk &walk);
/// Each gives null for a kernel that does not suit.
mlir::Attribute scheduleGpuProducts(const GpuSubject &subject);
mlir::Attribute scheduleGpuAttention(const GpuSubject &subject);

} // namespace tw::tiling
