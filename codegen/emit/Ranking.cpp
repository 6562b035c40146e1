// The best entries so far form a heap with the worst of them on top. A later key takes one
// comparison unless it beats that one, so k of n take n log k at most and usually little over n.
// The heap is then sorted where it lies.

#include "codegen/emit/Ranking.h"

namespace tw::emit {

DType keyTypeOf(OrderOp op) { return sizeOf(dtypeOf(op.getKey())) > 4 ? DType::I64 : DType::I32; }

Val keyAt(Point point, OrderOp op) {
  Val value = point.get(op.getKey());
  DType dtype = keyTypeOf(op);
  int64_t highest = dtype == DType::I64 ? INT64_MAX : INT32_MAX;
  Val key;
  if (isFloat(value.dtype())) {
    // From sign and magnitude to two's complement, which has one zero.
    Val bits = bitcast(value, dtype);
    Val magnitude = bits & highest;
    key = select(isNan(value), highest, select(bits < 0, -magnitude, magnitude));
  } else {
    key = convert(value, dtype);
    if (value.dtype() == DType::U32 || value.dtype() == DType::U64)
      key = key ^ ~highest;
  }
  return op.getDescending() ? ~key : key;
}

Entries::Entries(Frame &frame, DType keyType, const Expr &count)
    : keys(frame.allocate(keyType, count)), steps(frame.allocate(DType::I64, count)) {}

void Entries::set(Operand at, const Entry &entry) const {
  (keys + at).store(entry.key);
  (steps + at).store(entry.step);
}

/// Puts `entry` in the place of the one at `top`, and lets it sink in a heap of `size`.
static void sink(const Entries &heap, Val size, Val top, const Entry &entry) {
  Emitter &e = size.emitter();
  Var hole(top);
  Var child(2 * top + 1);
  auto hasChild = [&] { return child.get() < size; };
  e.loopWhile(hasChild, [&] {
    Val left = child.get();
    Val right = minimum(left + 1, size - 1);
    Val worse = select(heap.get(left).precedes(heap.get(right)), right, left);
    Entry rising = heap.get(worse);
    e.when(
        entry.precedes(rising),
        [&] {
          heap.set(hole.get(), rising);
          hole.set(worse);
          child.set(2 * worse + 1);
        },
        [&] { child.set(size); });
  });
  heap.set(hole.get(), entry);
}

void selectFirst(const Frame &frame, const Walk &walk, const Stretch &stretch, Val count,
                 const Entries &run, int64_t lanes) {
  Emitter &e = frame.emitter;
  auto op = cast<OrderOp>(walk.op);
  Val zero = e.constant(0);
  auto entryAt = [&](Val step) { return Entry{keyAt(stretch.row.at(walk.over, step), op), step}; };
  // From the back, so that both subtrees are heaps already.
  e.loop(0, count, 1, [&](Val done) {
    Val at = count - 1 - done;
    sink(run, count, at, entryAt(stretch.begin + at));
  });

  auto offer = [&](Val begin, Val end) {
    e.loop(begin, end, 1, [&](Val step) {
      Entry entry = entryAt(step);
      e.when(entry.key < run.get(0).key, [&] { sink(run, count, zero, entry); });
    });
  };
  Val next = stretch.begin + count;
  if (lanes > 1 && walk.over.size() == 1) {
    Val tail = stretch.end - ((stretch.end - next) & (lanes - 1));
    e.loop(next, tail, lanes, [&](Val first) {
      Val keys = keyAt(stretch.row.along(walk.over.list().front(), {first, lanes, {}}), op);
      e.when(anyLane(keys < run.get(0).key), [&] { offer(first, first + lanes); });
    });
    next = tail;
  }
  offer(next, stretch.end);

  e.loop(1, count, 1, [&](Val done) {
    Val last = count - done;
    Entry displaced = run.get(last);
    run.set(last, run.get(0));
    sink(run, last, zero, displaced);
  });
}

void storePlace(const Walk &walk, const Point &row, Val place, Val step) {
  row.at(walk.stored, place).with(walk.op->getResult(0), step).store(walk.stores);
}

} // namespace tw::emit
