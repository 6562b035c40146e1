// Brings both operands of a product with quantised weights into the form that its tiles read.

#pragma once

#include "codegen/cpu/Generators.h"
#include "codegen/cpu/lowbit/Tiles.h"

namespace tw::cpu {

/// The codes are packed at compile time, and so is each tensor that the parameters are made from.
/// Each task evaluates the parameters' formulas for its columns, into scratch memory. A scale that
/// is a plain load for each group is read where it is.
class PackedWeight {
public:
  /// For tasks of up to `mostColumns` columns, in whole panels.
  PackedWeight(Frame &frame, const LowBitProduct &product, int64_t mostColumns, KernelNeeds &needs);

  /// `point` binds the batch. Returns the first panel of `columns`, which the others follow.
  WeightPanel prepare(const Point &point, const Span &columns) const;

  /// Asks for the weights that lie too near to `column` for the tiles' own prefetching.
  void prefetchStart(const Point &point, Val column) const;

  WeightFormat format;

private:
  struct Packed {
    WeightView view;
    Ptr bytes;
  };

  Ptr pack(const WeightView &view, rt::PackLayout::Tile tile, KernelNeeds &needs) const;
  /// Where a parameter's row starts in the panel that starts at `column`.
  Ptr rowOf(const Packed &parameter, const Point &point, Val column, Val row) const;
  Val read(const Packed &parameter, const Point &point, Val column) const;
  WeightPanel panelAt(const Point &point, Val column) const;
  void storeParameters(Point point, Val column, const WeightPanel &target) const;

  Frame &frame;
  const LowBitProduct &product;
  const QuantizedWeight &weight;
  /// Those parameters that a task has to evaluate.
  SmallVector<Value> formulas;
  SmallVector<Packed, 0> parameters;
  std::optional<Packed> directScale;
  /// Its codes are those of all columns, and its parameters are in scratch memory.
  WeightPanel panels;
};

/// A task's rows of the left operand. Floats are read where they are if each row is contiguous, and
/// otherwise from a copy. Few rows are also copied to pad them to whole groups. Quantised rows
/// become records, a tile at a time.
class LowBitRows {
public:
  /// Scratch memory that all of a kernel's products share.
  struct Buffers {
    Ptr rows, rowOffsets;
  };

  LowBitRows(Frame &frame, const LowBitProduct &product, const WeightFormat &format,
             LowBitScheduleAttr schedule, Expr hasFewRows);

  Expr bytesFor(const Expr &rows) const;
  /// True if what `other` prepares would serve this product too.
  bool isPreparedLike(const LowBitRows &other) const;
  /// `point` binds the batch.
  void prepare(const Point &point, const Span &rows, const Buffers &buffers) const;

  /// What the floats' `rowOffsets` count from.
  Ptr floatsIn(const Buffers &buffers, bool areFew) const;
  /// The argument of a `LowBitTile` for `count` rows. `first` starts a whole tile, and the rows
  /// start `within` that.
  SmallVector<Ptr> forTile(const Buffers &buffers, Val first, Val within, int64_t count) const;

private:
  int64_t paddedDepth() const { return product.groups() * product.group; }
  /// A copied row's spare vector takes the tail of its last run.
  int64_t rowStride() const { return paddedDepth() + schedule.getLanes(); }
  bool copies(bool areFew) const {
    return !direct || (areFew && product.weight.depth < paddedDepth());
  }
  void prepareFloats(const Point &point, const Span &rows, const Buffers &buffers,
                     bool areFew) const;
  Ptr recordsOf(const Buffers &buffers, Val first, Val within) const;
  void storeRecord(const Point &row, const QuantizedOperand &operand, Val group, Ptr records,
                   int64_t length) const;

  Frame &frame;
  const LowBitProduct &product;
  LowBitScheduleAttr schedule;
  std::optional<int64_t> weightZero;
  Expr hasFewRows;
  LoadOp direct;
};

} // namespace tw::cpu
