// The keys that sorts go by, on any target, and how one thread picks the first few of them.

#pragma once

#include "codegen/emit/Walks.h"

namespace tw::emit {

/// A key as an integer that ascends in the order wanted, and the step that it came from. No two
/// entries of a row are equal, so any sort of them is stable.
struct Entry {
  Val precedes(const Entry &other) const {
    return (key < other.key) | (eq(key, other.key) & (step < other.step));
  }

  Val key, step;
};

DType keyTypeOf(OrderOp op);
Val keyAt(Point point, OrderOp op);

/// Entries in memory.
class Entries {
public:
  Entries(Ptr keys, Ptr steps) : keys(keys), steps(steps) {}
  /// In scratch memory, with steps of I64.
  Entries(Frame &frame, DType keyType, const Expr &count);

  /// Those from `first` on.
  Entries from(Val first) const { return {keys + first, steps + first}; }
  Val keyOf(Val at) const { return (keys + at).load(); }
  Entry get(Operand at) const { return {(keys + at).load(), (steps + at).load()}; }
  void set(Operand at, const Entry &entry) const;

private:
  Ptr keys, steps;
};

/// Leaves the first `count` entries of `stretch` in `run`, in order. `count` is at least 1 and at
/// most the stretch's length. Keys that cannot make it are passed over `lanes` at a time.
void selectFirst(const Frame &frame, const Walk &walk, const Stretch &stretch, Val count,
                 const Entries &run, int64_t lanes);

/// Does the kernel's stores for one place of a row, which the key of `step` has.
void storePlace(const Walk &walk, const Point &row, Val place, Val step);

} // namespace tw::emit
