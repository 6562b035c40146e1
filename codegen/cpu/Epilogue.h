// What a product does with its finished sums, for the rows of one task.

#pragma once

#include "codegen/cpu/Iteration.h"

namespace tw::cpu {

/// A task's rows are visited several times, so where each of them lies is worked out first, into
/// tables.
class Epilogue {
public:
  Epilogue(Frame &frame, const Product &product, int64_t maxRows);

  /// `point` binds the batch and the task's `row`th row.
  void noteRow(const Point &point, Val row) const;

  class Row {
  public:
    /// There are `sums` for the product, and for each of its siblings.
    void finish(const Lanes &columns, ArrayRef<Val> sums) const;
    /// A tile touches a line or two in each of several rows, which the processor does not foresee.
    void prefetch(Val column, int64_t count) const;

  private:
    friend Epilogue;
    Row(const Epilogue &epilogue, Point point) : epilogue(epilogue), point(std::move(point)) {}

    const Epilogue &epilogue;
    Point point;
    /// For each of `streams`.
    SmallVector<Ptr> starts;
  };

  /// `point` binds the batch.
  Row row(const Point &point, Val row) const;
  /// Finishes `count` rows from `first` on, whose `sums` are in memory and `stride` apart. Those of
  /// each sibling follow as many rows further on as a task can have.
  void finishRows(const Point &point, Val first, Val count, const Span &columns, int64_t lanes,
                  Ptr sums, int64_t stride) const;

  /// True if it stores bytes, without AVX-512. Two vectors of sums are then narrowed together.
  bool narrowsInPairs() const;
  int64_t vectorsAtOnce() const;
  /// True if it is only a few instructions, and so can be unrolled over a whole register tile.
  bool isCheap() const;
  /// True if it loads where it stores. The two may then be the same memory, so that it must not
  /// finish an element twice.
  bool mayWorkInPlace() const;

private:
  Ptr entry(size_t table, Val row) const { return tables + table * maxRows + row; }

  const Frame &frame;
  const Product &product;
  SmallVector<Value, 1> dots;
  int64_t maxRows;
  /// The loads and stores that vary with the row and are contiguous along it.
  SmallVector<Operation *> streams;
  /// The offsets of each stream, and then each of the rows' coordinates.
  Ptr tables;
};

} // namespace tw::cpu
