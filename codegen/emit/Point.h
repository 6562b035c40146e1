// Evaluates a kernel's formulas. A generator chooses the loops, and asks a point for the values.

#pragma once

#include "codegen/emit/Frame.h"

namespace tw::emit {

/// `count` consecutive values of an index from `first`. Without a mask, all are in range. Where
/// buffers are aligned, `first` must be a multiple of `count`.
struct Lanes {
  Val first;
  int64_t count;
  Val mask;
};

/// A place in a kernel's index space, and the values that have been computed there. Binding an
/// index gives a new point, so what is emitted inside a loop or a branch stays there.
class Point {
public:
  explicit Point(const Frame &frame) : frame(&frame) {}

  Point at(unsigned index, Val value) const;
  /// The `number`th of the points that `indices` span, in row-major order.
  Point at(IndexSet indices, Val number) const;
  /// Lays `index` along the lanes. A point has one such index at most. For a joined index, the
  /// lanes must stay within one run of its innermost member.
  Point along(unsigned index, const Lanes &lanes) const;
  int64_t laneCount() const { return laneIndex ? lanes.count : 1; }
  /// Unbinds `indices`, and forgets what varies with them.
  Point without(IndexSet indices) const;
  /// Emits a loop for each of `indices`, the first outermost, and calls `body` in the innermost.
  void loopOver(ArrayRef<unsigned> indices, llvm::function_ref<void(Point)> body) const;

  /// A vector if the value varies with the index along the lanes, and otherwise a scalar. It emits
  /// a plain loop for any reduction that the generator has not `set`.
  Val get(Value value);
  /// `total` with this point's element folded in, by one multiply-add where that is a product.
  Val foldInto(Fold fold, Val total);
  void set(Value value, Val known) { values[value] = known; }
  /// A copy of this point in which `value` is `set`.
  Point with(Value value, Val known) const;
  /// Takes over the values that `outer` has computed since this point was derived from it.
  void adopt(const Point &outer) { values.insert_range(outer.values); }

  /// Computes now what `roots` need that varies only with the bound indices, to keep it out of the
  /// loops that follow. It does not look behind `leaves`.
  void hoist(ArrayRef<Value> roots, ArrayRef<Value> leaves = {});

  void store(ArrayRef<StoreOp> ops);
  /// Applies a scatter's update. All lanes must have the same indices, and adjacent elements.
  void update(UpdateOp op);
  /// How far an update's indices move its offset, and whether they are in range.
  std::pair<Val, Val> shiftOf(UpdateOp op);
  /// The element of the first lane, for an update with that shift.
  Ptr targetOf(UpdateOp op, Val shift) const {
    return frame->buffer(op.getBuffer()) + (shift + scalar(op.getOffset()));
  }
  /// Prefetches the first lane of each load that `value` needs. The point may lie out of range.
  void prefetch(Value value) const;

  /// The value of an expression in the first lane.
  Val scalar(const Expr &expr) const;

private:
  /// The two reductions inside a softmax.
  struct Normalizer {
    Val largest, sum;
  };

  bool variesAlongLanes(IndexSet indices) const {
    return laneIndex && indices.contains(*laneIndex);
  }
  Val maskFor(Val value) const { return value.lanes() > 1 ? lanes.mask : Val(); }
  Val vector(const Expr &expr) const;
  /// `base` is a buffer, moved by some multiples of `strides`.
  Ptr firstLane(Ptr base, const Expr &offset, ArrayRef<Expr> strides = {}) const;
  void write(Ptr base, const Expr &offset, Val value) const;
  Val read(Ptr base, const Expr &offset, Val valid = {}, ArrayRef<Expr> strides = {}) const;

  /// Prefetches the rows of tables that `value` will look up a few steps further along `index`.
  void prefetchRows(Value value, unsigned index) const;

  Val compute(Operation *op);
  MapOp contractible(Value value) const;
  Val plus(Value value, Val addend);
  Val computeMap(MapOp op);
  /// What the indices of a lookup or an update add to its offset, and whether all are in range.
  template <typename Op>
  std::pair<Val, Val> resolveIndices(Op op);
  Val computeField(FieldOp op) const;
  Val computeLookup(LookupOp op);
  Val computeSoftmax(SoftmaxOp op);
  Normalizer normalizerOf(SoftmaxOp op);
  Val fold(Operation *op, Fn fn, llvm::function_ref<Val(Point &, Val)> step) const;

  const Frame *frame;
  llvm::SmallDenseMap<unsigned, Val, 8> indexValues;
  std::optional<unsigned> laneIndex;
  Lanes lanes{};
  llvm::DenseMap<Value, Val> values;
  llvm::SmallDenseMap<Value, Normalizer, 1> normalizers;
};

} // namespace tw::emit
