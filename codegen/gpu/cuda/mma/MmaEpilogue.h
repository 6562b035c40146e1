// The way from a warp's sums to a product's stores. Tensor cores leave each thread with pairs of
// columns. So the warp passes its sums through shared memory, a patch at a time, and each thread
// gets 16 bytes of a row: loads and stores are then as wide as in any other kernel, and the formula
// is emitted in a loop instead of once for each register.

#pragma once

#include "codegen/gpu/cuda/mma/Blocks.h"
#include "codegen/gpu/cuda/mma/Registers.h"

namespace tw::gpu {

class Epilogue {
public:
  static constexpr int64_t patchRows = 16, patchColumns = 64;
  static constexpr int64_t patchElements = patchRows * patchColumns;
  /// So many of a thread's vectors have their loads in flight together.
  static constexpr int64_t vectorsInRound = 4;

  /// Where in the product a strip starts. Its rows before `lowest` are another strip's to store.
  struct Rows {
    Val first, lowest;
  };
  /// The strips of 16 rows that a warp holds. The last patch of each may be only partly filled.
  struct Strips {
    ArrayRef<Registers> sums;
    Val column;
    llvm::function_ref<Rows(Val strip)> rowsOf;
  };
  /// A thread's vector of results.
  struct Vector {
    Point point;
    /// Its place in the product, and in the patch.
    Val row, column, patchRow, patchColumn;
    /// Its turn among the warp's vectors, which is the same in the whole warp.
    Val turn;
  };
  /// Waits for all who use the warp's patch, when it has been written or else when it has been
  /// read.
  using Synchronize = llvm::function_ref<void(bool isWritten)>;
  using Visit = llvm::function_ref<void(Vector &)>;
  using Load = llvm::function_ref<Val(Ptr address, int64_t lanes)>;

  /// `patches` is shared memory with a patch of sums for each warp.
  Epilogue(ThreadGroup &group, const Blocks &blocks, Ptr patches);

  /// Asks the L2 cache for what the formula loads for each result of the strip that starts at
  /// `row`.
  void prefetch(const Block &block, Val row, int64_t width) const;
  /// Runs the product's stores on the sums as they are.
  void store(const Block &block, const Strips &strips) const;
  /// Calls `finish` for each vector that lies inside the product, and before that `start` for every
  /// vector. Without `synchronize`, the warp alone uses its patch.
  void run(const Block &block, const Strips &strips, Visit finish,
           Synchronize synchronize = nullptr, Visit start = nullptr) const;
  /// The vector's sums, in pieces that `load` gets from the patch, if it is given.
  Val read(const Vector &vector, Load load = nullptr) const;

private:
  Ptr addressOf(Val row, Val column) const;
  void write(ArrayRef<Val> sums) const;
  /// The thread's vectors in one round of a patch. They have their rows, but no columns yet.
  SmallVector<Vector, 0> locateRound(const Block &block, Val firstRow, Val round) const;
  /// Gives a vector its column in the patch that starts at `firstColumn`, and loads its operands.
  void startLoads(Vector &vector, Val firstColumn) const;

  GpuEmitter &e;
  const Blocks &blocks;
  int64_t lanes;
  Val lane;
  Ptr patch;
};

/// Runs the product's stores at `point`, where its dot has this value.
void storeResults(const Blocks &blocks, Point &point, Val sums);

} // namespace tw::gpu
