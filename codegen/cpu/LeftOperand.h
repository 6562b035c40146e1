// The rows of a product's left operand, as a register tile reads them.

#pragma once

#include "codegen/cpu/Iteration.h"
#include "codegen/cpu/MultiplyStep.h"

namespace tw::cpu {

/// One block of a product's depth: several whole runs, a piece of one, or the same piece of all.
struct DepthBlock {
  /// Calls `body` at each run, with its number in the block.
  void forEachRun(const Point &point, llvm::function_ref<void(const Point &, Val)> body) const;

  Span runs, along;
  /// These count the tile's steps: those in each run, and where the block lies among all runs.
  Val steps, begin, end;
};

/// The tile finds its rows through a table of offsets, and their runs through another. If the runs
/// are contiguous and have the form that its step takes, it reads them where they are. Otherwise
/// each block of them is packed first. A `MatrixTile` always takes packed rows.
class LeftOperand {
public:
  /// Scratch memory for `blockM` rows and `blockK` elements of each.
  struct Buffers {
    Ptr packed, rowOffsets, sourceRows, runOffsets;
  };

  LeftOperand(const Frame &frame, const Product &product, MultiplyStep step, int64_t lanes,
              int64_t blockK, bool isForMatrix);

  bool isPacked() const;
  Buffers allocate(Frame &frame, int64_t blockM, bool packs) const;

  /// `point` is at the start of the task's `row`th row.
  void noteRow(const Buffers &buffers, const Point &point, Val row) const;
  /// Returns what the offsets of the rows and the runs count from.
  Ptr noteRuns(const Buffers &buffers, const Point &point, const DepthBlock &depth) const;
  void pack(const Buffers &buffers, const Point &point, const Span &rows,
            const DepthBlock &depth) const;

  /// True if packing writes no rows but those that it is given, so that others can lie beside them.
  bool packsRowByRow() const { return frame.structure.contiguityOf(value, product.k) >= 0; }
  /// The same buffers, with the packed rows starting at `row`.
  Buffers from(Buffers buffers, Val row) const;

  /// From one packed row to the next.
  int64_t stride() const { return rowStride; }

  /// A block that is a piece of a run has a multiple of this many narrow elements.
  static constexpr int64_t narrowLanes = 16;

private:
  /// Where the run at `point` starts in a row of the source.
  Val startOfRun(const Point &point) const;
  /// `offset` is where the run starts in the source.
  void copyRun(Val offset, Ptr to, const Span &along) const;

  const Frame &frame;
  const Product &product;
  MultiplyStep step;
  int64_t lanes, blockK;
  bool isForMatrix;
  /// The elements that are copied at once.
  int64_t copyLanes;
  /// The operand before any cast that the step makes needless.
  Value value;
  /// The load that `value` is, if its runs are contiguous.
  LoadOp source;
  /// Of a packed row. Its spare vector takes a run's tail, and spreads rows over L1's sets.
  int64_t rowStride;
};

} // namespace tw::cpu
