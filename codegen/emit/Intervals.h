// Bounds a kernel's formulas over ranges of its indices, without visiting the points in between.

#pragma once

#include "codegen/emit/Point.h"

namespace tw::emit {

/// How an op's result follows one operand while the others stay the same. With `Either` it is
/// monotonic in a direction that depends on their sign, and with `None` it may not be monotonic.
enum class Slope : uint8_t { None, Rises, Falls, Either };
Slope slopeOf(mlir::OpOperand &use);

/// Where `isKnown` holds, a value lies from `low` to `high`. A bool's bounds are always known.
struct Interval {
  Val low, high, isKnown;

  Val isAtMost(double limit) const { return isKnown & (high <= limit); }
  Val isAlways(double number) const { return isKnown & eq(low, number) & eq(high, number); }
};

/// Interval arithmetic over the functions that masks are made of. A value that varies with none of
/// the ranges is computed exactly. A load that varies with one is unknown, unless `assume` bounds
/// it.
class Intervals {
public:
  /// `point` binds the indices that get no range.
  Intervals(const Frame &frame, Point point) : frame(frame), point(std::move(point)) {}

  /// Lets `index`, which may be joined, run from `first` to `last`.
  void spread(unsigned index, Val first, Val last);
  /// Gives the bounds of a value, which may be computed at run time.
  void assume(Value value, Val low, Val high);

  Interval get(Value value);

private:
  /// Bounds are out of order after a NaN, or after an integer has wrapped around between them.
  static Interval between(Val low, Val high) { return {low, high, low <= high}; }
  Interval unknown(DType dtype) const;
  Interval bound(Value value);
  Interval boundIota(const Expr &expr) const;
  Interval boundSelection(MapOp op);
  Interval boundMap(MapOp op);
  bool varies(Value value) const {
    return !(frame.structure.indicesOf(value) & ranged).empty() || followAssumed.contains(value);
  }

  const Frame &frame;
  /// Binds the indices in `ranged` to the starts of their ranges.
  Point point;
  IndexSet ranged;
  /// How far each of those indices can go beyond its start.
  llvm::SmallDenseMap<unsigned, Val> reaches;
  llvm::DenseMap<Value, Interval> intervals;
  /// The values that are assumed, and those that are computed from them.
  llvm::DenseSet<Value> followAssumed;
};

} // namespace tw::emit
