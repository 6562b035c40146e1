// The softmax of one warp's 16 rows, a block of keys at a time, in the registers that tensor cores
// leave their sums in. Of each 8 columns a thread has two, in an upper row and then in the row 8
// below; the other six are with the rest of its four threads.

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
  SmallVector<Val> weigh(ArrayRef<Val> products, Val keyBlock, Val isPlain) const;
  /// Brings the sums of earlier weights times values to the scale of the latest weights.
  SmallVector<Val> rescale(ArrayRef<Val> sums) const;
  /// Whether one of the thread's rows has seen no score that outweighs a hidden one.
  Val isBlind() const;

  /// What a thread has of one row at the end.
  struct Row {
    /// Counted within the block.
    Val number;
    Val largest, total;
    /// Two for each 8 columns.
    SmallVector<Val> sums;
  };
  /// Visits those of the thread's rows that the block has.
  void forEachRow(ArrayRef<Val> sums, llvm::function_ref<void(const Row &)> visit) const;
  /// Visits a row's sums within the values' width, two neighbours at a time if that is even.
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
  const ScoreFormula &formula;
  GpuEmitter &e;
  Val firstRow;
  /// For each of the two rows: its largest score, this thread's share of its weights' sum, and by
  /// how much the latest block has shrunk the earlier weights.
  Registers largest, totals, shrinkage;
};

/// Pairs of weights as the left operand of a 16-bit product.
SmallVector<Val> packWeights(ArrayRef<Val> weights, DType dtype);

/// The hardware's exponential, which is good to about 22 bits.
Val approximateExp(Val x);

/// What turns the sum of a row's weights times values into attention's result.
class Normalizer {
public:
  /// `inRow` binds the batch and the row.
  Normalizer(const AttentionShape &shape, Point inRow, Val total);

  /// The point that has the result for each lane of `sums`, in the columns from `column` on.
  Point at(Val column, Val sums) const;
  /// Runs the epilogue there.
  void store(Val column, Val sums) const;

private:
  const AttentionShape &shape;
  Point inRow;
  Val isZero, factor;
};

} // namespace tw::gpu
