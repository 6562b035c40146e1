// Bounds a kernel's formulas over ranges of its indices, without visiting the points in between.

#pragma once

#include "codegen/gpu/common/ThreadGroup.h"

namespace tw::gpu {

/// Where `isKnown` holds, a value lies from `low` to `high`. A bool's bounds are always known.
struct Interval {
  Val low, high, isKnown;

  Val isAtMost(double limit) const { return isKnown & (high <= limit); }
  Val isAlways(double number) const { return isKnown & eq(low, number) & eq(high, number); }
};

/// Interval arithmetic over the functions that masks are made of. What varies with none of the
/// ranges is computed at a point; a load that does vary with one could be anything.
class Intervals {
public:
  /// `point` binds the indices that get no range.
  Intervals(const Frame &frame, Point point) : frame(frame), point(std::move(point)) {}

  /// Lets `index`, which may be joined, run from `first` to `last`.
  void spread(unsigned index, Val first, Val last);
  /// Takes the bounds of a value, which varies with a range, as given.
  void assume(Value value, double low, double high);

  Interval get(Value value);

private:
  Interval between(Val low, Val high) const;
  Interval unknown(DType dtype) const;
  Interval bound(Value value);
  Interval boundIota(const Expr &expr) const;
  Interval boundSelection(MapOp op);
  Interval boundMap(MapOp op);
  bool varies(Value value) const { return !(frame.structure.indicesOf(value) & ranged).empty(); }

  const Frame &frame;
  /// It binds the indices in `ranged` to the starts of their ranges.
  Point point;
  IndexSet ranged;
  /// By how much each of them can exceed that.
  llvm::SmallDenseMap<unsigned, Val> reaches;
  llvm::DenseMap<Value, Interval> intervals;
};

} // namespace tw::gpu
