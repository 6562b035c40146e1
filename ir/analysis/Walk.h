// The shape of a kernel that scatters, scans, sorts or takes a Fourier transform.

#pragma once

#include "ir/analysis/KernelStructure.h"

namespace tw {

inline bool walks(Operation *op) { return isa<UpdateOp, PrefixOp, OrderOp, SpectrumOp>(op); }

/// One op takes the indices `over` in order, once for each row. Rows do not affect each other.
struct Walk {
  static std::optional<Walk> match(const KernelStructure &structure);

  /// The index of `rows` along which neighbouring rows can share a vector: they write neighbouring
  /// elements, at every step.
  std::optional<unsigned> laneIndex(const KernelStructure &structure) const;

  /// True of an update whose steps may be taken in any order, at once.
  bool isUnordered() const;

  /// A group of `#tw.gpu_walk` sorts this many keys for each of its threads.
  static constexpr int64_t keysInGpuThread = 4;

  Operation *op;
  IndexSet rows, over;
  /// What the stores run over besides the rows: the places of an order or a spectrum, and otherwise
  /// `over`.
  IndexSet stored;
  SmallVector<StoreOp, 1> stores;
};

/// Fails, with a diagnostic, if the kernel has an op that walks but is no such walk.
LogicalResult verifyWalk(const KernelStructure &structure);

} // namespace tw
