// Keys that beat the last of the best so far are collected. Whenever they fill their half of the
// buffer, a bitonic network sorts them and merges them into the best. That soon happens seldom, so
// a top-k takes little more than one comparison for each vector of keys.

#include "codegen/cpu/SortingNetwork.h"

namespace tw::cpu {

constexpr int64_t stepBits = 32;
/// It comes after every entry.
constexpr int64_t noEntry = INT64_MAX;

SortingNetwork::SortingNetwork(Frame &frame, const Walk &walk, const Expr &places, int64_t lanes)
    : frame(frame), walk(walk), e(frame.emitter), lanes(lanes), width(lanes / 2),
      places(frame.evaluate(places)) {
  int64_t least = 4 * lanes;
  buffer = frame.allocate(DType::I64, 2 * max(2 * places, least) + lanes);
  Var power(e.constant(least));
  e.loopWhile([&] { return power.get() < this->places; }, [&] { power.set(2 * power.get()); });
  capacity = power.get();
}

/// Orders each lane with lane `lane ^ partner`. The one with the bit `upper` gets the greater
/// entry.
Val SortingNetwork::exchanged(Val entries, int32_t partner, int32_t upper) const {
  auto count = static_cast<int32_t>(width);
  Val others =
      permute(entries, entries,
              llvm::map_to_vector(llvm::seq(count), [&](int32_t lane) { return lane ^ partner; }));
  Val lesser = minimum(entries, others);
  return permute(lesser, maximum(entries, others),
                 llvm::map_to_vector(llvm::seq(count), [&](int32_t lane) {
                   return (lane & upper) != 0 ? count + lane : lane;
                 }));
}

/// In each block of `size`, whose halves are sorted, leaves the lesser entries in the first half.
/// Both halves are then bitonic.
void SortingNetwork::mirror(Ptr entries, Val count, Val size) const {
  auto reversed = [&](Val vector) {
    return permute(vector, vector,
                   llvm::to_vector(llvm::reverse(llvm::seq(static_cast<int32_t>(width)))));
  };
  e.loop(0, count >> 1, width, [&](Val pair) {
    Val first = pair + (pair & -(size >> 1));
    Ptr low = entries + first;
    Ptr high = entries + (first ^ (size - width));
    Val left = low.load(width);
    Val right = reversed(high.load(width));
    low.store(minimum(left, right));
    high.store(reversed(maximum(left, right)));
  });
}

/// Sorts each bitonic block of twice `distance` entries.
void SortingNetwork::clean(Ptr entries, Val count, Val distance) const {
  Var apart(distance);
  e.loopWhile([&] { return apart.get() >= width; },
              [&] {
                e.loop(0, count >> 1, width, [&](Val pair) {
                  Ptr low = entries + (pair + (pair & -apart.get()));
                  Val left = low.load(width);
                  Val right = (low + apart.get()).load(width);
                  low.store(minimum(left, right));
                  (low + apart.get()).store(maximum(left, right));
                });
                apart.set(apart.get() >> 1);
              });
  e.loop(0, count, width, [&](Val first) {
    Val vector = (entries + first).load(width);
    for (auto within = static_cast<int32_t>(width / 2); within > 0; within /= 2)
      vector = exchanged(vector, within, within);
    (entries + first).store(vector);
  });
}

void SortingNetwork::sort(Ptr entries) const {
  e.loop(0, capacity, width, [&](Val first) {
    Val vector = (entries + first).load(width);
    for (int32_t size = 2; size <= width; size *= 2) {
      vector = exchanged(vector, size - 1, size / 2);
      for (int32_t within = size / 4; within > 0; within /= 2)
        vector = exchanged(vector, within, within);
    }
    (entries + first).store(vector);
  });
  Var size(e.constant(2 * width));
  e.loopWhile([&] { return size.get() <= capacity; },
              [&] {
                mirror(entries, capacity, size.get());
                clean(entries, capacity, size.get() >> 2);
                size.set(2 * size.get());
              });
}

void SortingNetwork::sortRow(const Point &point) const {
  Span row = Span::whole(frame, walk.over.list().front());
  Var next(e.constant(0));
  // The greatest key that can still get a place.
  Var limit(e.constant(INT32_MAX, DType::I32));
  e.loopWhile([&] { return next.get() < row.end; },
              [&] {
                Val isFirst = eq(next.get(), 0);
                Ptr fresh = buffer + select(isFirst, 0, capacity);
                Var count(e.constant(0));
                auto collect = [&](Val mask) {
                  Val keys = broadcast(keyAt(point.along(row.index, {next.get(), lanes, mask}),
                                             cast<OrderOp>(walk.op)),
                                       lanes);
                  Val isKept = mask ? mask & (keys <= limit.get()) : keys <= limit.get();
                  e.when(anyLane(isKept), [&] {
                    Ptr end = fresh + count.get();
                    end.store(select(isKept,
                                     convert(keys, DType::I64) << stepBits |
                                         (next.get() + e.laneNumbers(lanes)),
                                     noEntry));
                    e.when(
                        isFirst, [&] { count.set(count.get() + lanes); },
                        [&] {
                          for (int64_t lane : llvm::seq(lanes)) {
                            Val entry = (end + lane).load();
                            (fresh + count.get()).store(entry);
                            count.set(count.get() + convert(ne(entry, noEntry), DType::I64));
                          }
                        });
                  });
                  next.set(next.get() + lanes);
                };
                auto hasRoom = [&] { return count.get() + lanes <= capacity; };
                e.loopWhile([&] { return (next.get() + lanes <= row.end) & hasRoom(); },
                            [&] { collect({}); });
                if (row.multipleOf % lanes != 0)
                  e.when((next.get() < row.end) & hasRoom(),
                         [&] { collect(emit::firstLanes(row.end - next.get(), lanes)); });
                e.loop(count.get(), capacity, lanes, [&](Val first) {
                  (fresh + first).store(e.constant(noEntry, DType::I64, lanes));
                });
                sort(fresh);
                e.when(~isFirst, [&] {
                  mirror(buffer, 2 * capacity, 2 * capacity);
                  clean(buffer, capacity, capacity >> 1);
                });
                Val last = (buffer + (places - 1)).load() >> stepBits;
                limit.set(convert(maximum(last - 1, INT32_MIN), DType::I32));
              });
  e.loop(0, places, 1,
         [&](Val place) { storePlace(walk, point, place, (buffer + place).load() & INT32_MAX); });
}

} // namespace tw::cpu
