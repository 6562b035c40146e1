// The optimisations that can be turned off by name, to find the one that is behind a fault.

#pragma once

#include "llvm/Support/Error.h"

#include <cstdint>
#include <string>

namespace tw {

/// docs/debugging.md describes each.
enum class Optimization : uint8_t {
  IntegerProducts,
  SinkTransposes,
  FoldConstants,
  FoldScales,
  SimplifyArithmetic,
  FoldViews,
  Cse,
  Fuse,
  FuseAttention,
  CompactWeights,
  TransposeWeights,
  MergeProducts,
  FuseRanges,
  Tile,
  Prepack,
  Winograd,
  TensorCores,
  MergeKernels,
  GroupKernels,
  ReuseMemory,
};

/// Which of them are on. By default all are.
class Optimizations {
public:
  /// All but those in `names`, a list with commas such as "fuse,tile". "all" leaves none.
  static llvm::Expected<Optimizations> without(llvm::StringRef names);

  bool has(Optimization optimization) const { return (disabled & bitOf(optimization)) == 0; }
  /// The inverse of `without`.
  std::string listDisabled() const;

private:
  static uint32_t bitOf(Optimization optimization) {
    return uint32_t{1} << static_cast<unsigned>(optimization);
  }

  uint32_t disabled = 0;
};

} // namespace tw
