// A square block of a product, computed by a whole group through shared memory.

#pragma once

#include "codegen/gpu/common/ThreadGroup.h"

namespace tw::gpu {

/// Each thread holds `tile` rows of the block, as `tile / lanes` vectors each.
class BlockProduct {
public:
  static constexpr int64_t lanes = 4;
  /// `[row][vector]`, flat.
  using Sums = SmallVector<Var, 0>;

  /// One operand. Its own index runs from `first` across the block.
  struct Side {
    Value value;
    unsigned index;
    Val first;
    /// If set, the operand is already in shared memory, as `[k - begin][stride()]`.
    Ptr resident;
  };

  BlockProduct(ThreadGroup &group, DType dtype, int64_t block, int64_t depthStep, int64_t tile);

  static int64_t threadsFor(int64_t block, int64_t tile) { return (block / tile) * (block / tile); }
  /// Of a row in shared memory. The padding spreads a column over the banks.
  int64_t stride() const { return block + lanes; }
  int64_t vectors() const { return tile / lanes; }
  /// The threads that share a row of the block, which are a run in the group.
  int64_t threadsInRow() const { return block / tile; }

  /// Where in the block the thread's rows and vectors are.
  Val rowOf(int64_t row) const;
  Val columnOf(int64_t vector) const;

  Sums zeros() const;
  /// Adds the products for `begin <= k < end`, where `begin` is a multiple of the step. A row or a
  /// column past its index's extent repeats the last one.
  void accumulate(const Sums &sums, const Point &point, const Side &lhs, const Side &rhs,
                  unsigned k, Val begin, Val end);

  using SumAt = llvm::function_ref<Val(int64_t row, int64_t vector)>;
  /// Visits the thread's results in the block whose corner is `lhs.first, rhs.first`.
  void forEachVector(const Side &lhs, const Side &rhs, SumAt sumAt,
                     llvm::function_ref<void(Val row, const Lanes &columns, Val sum)> visit) const;
  /// Runs `part`'s stores for those results, which are the value of `dot`.
  void store(const Part &part, Value dot, const Point &point, const Side &lhs, const Side &rhs,
             SumAt sumAt) const;

private:
  class Copier;

  void multiply(const Sums &sums, Ptr lhs, Ptr rhs) const;

  ThreadGroup &group;
  DType dtype;
  int64_t block, depthStep, tile;
  /// Two steps of each operand: one is read while the next is written.
  Ptr lhsSteps, rhsSteps;
};

} // namespace tw::gpu
