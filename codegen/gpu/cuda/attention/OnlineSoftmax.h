// The online softmax of one warp's 16 rows, a block of keys at a time. It works in the tensor
// cores' accumulator registers, whose layout `Registers` describes: a thread has parts of two rows.

#pragma once

#include "codegen/gpu/cuda/attention/QueryBlock.h"
#include "codegen/gpu/cuda/mma/Registers.h"

namespace tw::gpu {

class OnlineSoftmax {
public:
  /// `firstRow` is counted within the block.
  OnlineSoftmax(const QueryBlock &block, Val firstRow);

  /// Forgets all keys.
  void reset() const;
  /// Turns a block's products into weights of at most 1.
  SmallVector<Val> weigh(ArrayRef<Val> products, Val keyBlock, Val isUnmasked) const;
  /// Brings the sums of earlier weights times values to the scale of the latest weights.
  SmallVector<Val> rescale(ArrayRef<Val> sums) const;
  /// Whether one of the thread's rows may give weight to the keys that were skipped.
  Val needsAllKeys() const;

  /// A thread's share of one finished row.
  struct Row {
    /// Counted within the block.
    Val number;
    Val largest, total;
    /// Two for each 8 columns.
    SmallVector<Val> sums;
  };
  /// Visits the thread's rows, except those past the last query.
  void forEachRow(ArrayRef<Val> sums, llvm::function_ref<void(const Row &)> visit) const;
  /// Visits a row's sums within the values' width, two at a time if the width is even.
  void forEachColumn(const Row &row, llvm::function_ref<void(Val column, Val sums)> visit) const;
  /// Divides by the weights' totals, and runs the epilogue.
  void store(ArrayRef<Val> sums) const;

private:
  /// Where the thread is in its warp, in the block's rows, and in each 8 columns.
  Val lane() const;
  Val rowNumber(int row) const;
  Val firstColumn() const;
  void storeChunks(ArrayRef<Val> sums) const;
  SmallVector<Val> applyFormula(ArrayRef<Val> products, Val keyBlock) const;

  const QueryBlock &block;
  const AttentionShape &shape;
  GpuEmitter &e;
  Val firstRow;
  /// For each of the two rows: its largest score, this thread's share of its weights' sum, and by
  /// how much the latest block has shrunk the earlier weights.
  Registers largest, totals, shrinkage;
};

/// Pairs of weights as the left operand of a 16-bit product.
SmallVector<Val> packWeights(ArrayRef<Val> weights, DType dtype);

/// The hardware's exponential of a score less the largest. It is good to about 22 bits near zero,
/// and for split operands everywhere.
Val weightOf(const AttentionShape &shape, Val x);

/// Divides a row's weighted sums of values by the total of its weights.
class Normalizer {
public:
  /// `inRow` binds the batch and the row.
  Normalizer(const AttentionShape &shape, Point inRow, Val total);

  /// The point that has the result for each lane of `sums`, in the columns from `column` on.
  Point at(Val column, Val sums) const;
  /// Runs the epilogue at that point.
  void store(Val column, Val sums) const { at(column, sums).store(shape.part().stores); }

private:
  const AttentionShape &shape;
  Point inRow;
  Val isZero, factor;
};

} // namespace tw::gpu
