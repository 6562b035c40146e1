#include "codegen/gpu/common/RowSorter.h"

#include <bit>

namespace tw::gpu {

using emit::Entries;
using emit::Entry;

constexpr int64_t entriesInThread = Walk::keysInGpuThread;
/// A thread bisects this many runs side by side, which hides the latency of each one's loads.
constexpr int64_t fanIn = 8;

int RowSorter::stagesFor(const Expr &steps, GpuWalkScheduleAttr schedule) {
  int count = 1;
  int64_t chunk = entriesInThread * schedule.getThreads();
  for (int64_t chunks = 1;
       !provablyAtMost(steps, chunks * chunk) && (chunks == 1 || chunks < schedule.getPieces());
       chunks *= fanIn)
    ++count;
  return count;
}

RowSorter::RowSorter(ThreadGroup &group, GpuWalkScheduleAttr schedule, DType keyType, Sizes sizes)
    : group(group), frame(group.frame), e(group.e), keyType(keyType), rows(std::move(sizes.rows)),
      steps(std::move(sizes.steps)), places(std::move(sizes.places)),
      chunkSize(entriesInThread * schedule.getThreads()), stages(stagesFor(steps, schedule)) {
  for (int stage = 0; stage < std::min(stages - 1, 2); ++stage)
    buffers.emplace_back(frame, keyType,
                         min(max(steps - spanAfter(stage), 0), 1) * rows * rowSize(stage));
}

int64_t RowSorter::spanAfter(int stage) const {
  return stage == 0 ? chunkSize : fanIn * spanAfter(stage - 1);
}

Expr RowSorter::rowSize(int stage) const {
  int64_t span = spanAfter(stage);
  return floorDiv(steps, span) * runSize(stage) + min(places, mod(steps, span));
}

Entries RowSorter::runsOf(int stage, Val row) const {
  return buffers[stage % 2].from(row * frame.evaluate(rowSize(stage)));
}

void RowSorter::pass(int stage, Val row, Val run, Val place, const Entry &entry,
                     Deliver deliver) const {
  e.when(place < frame.evaluate(places), [&] {
    group.branch(
        stage + 1 == stages ? 0 : min(max(steps - spanAfter(stage), 0), 1),
        [&] { runsOf(stage, row).set(run * frame.evaluate(runSize(stage)) + place, entry); },
        [&] { deliver(row, place, entry); });
  });
}

Expr RowSorter::emitStage(int stage, KeyAt keyAt, Deliver deliver) const {
  return min(places, 1) * (stage == 0 ? sortChunks(keyAt, deliver) : merge(stage, deliver));
}

Expr RowSorter::sortChunks(KeyAt keyAt, Deliver deliver) const {
  int64_t tileSize = spanAfter(0);
  // The least power of two that holds a row, up to the whole tile.
  Expr chunk = 1;
  for (int64_t power = 1; power < tileSize; power *= 2)
    chunk += power * min(max(steps - power, 0), 1);
  Expr chunksInRow = ceilDiv(steps, tileSize);
  Expr chunksInTile = floorDiv(tileSize, chunk);

  struct Slot {
    Val number, row, run, place, isInside;
  };
  SmallVector<Slot, entriesInThread> slots;
  for (int64_t first = 0; first < tileSize; first += group.size) {
    Val number = group.thread + first;
    Val row = widen(narrow(number) / narrow(frame.evaluate(chunk))) +
              frame.task() * frame.evaluate(chunksInTile);
    Val run = takeCoordinate(frame, row, chunksInRow);
    Val place = number & frame.evaluate(chunk - 1);
    Val isInside = (row < frame.evaluate(rows)) & (run * tileSize + place < frame.evaluate(steps));
    slots.push_back({number, row, run, place, isInside});
  }

  // The padding has the highest key and the latest steps, so it stays behind the row.
  Entries tile(group.share(keyType, tileSize), group.share(DType::I32, tileSize));
  Val highest = e.constant(keyType == DType::I64 ? INT64_MAX : INT32_MAX, keyType);
  auto keys = llvm::map_to_vector(slots, [&](const Slot &slot) {
    return keyAt(select(slot.isInside, slot.row, 0),
                 select(slot.isInside, slot.run * tileSize + slot.place, 0));
  });
  for (auto [slot, key] : llvm::zip_equal(slots, keys))
    tile.set(slot.number, {select(slot.isInside, key, highest), convert(slot.place, DType::I32)});
  e.barrier();
  sortShared(tile, frame.evaluate(chunk));
  for (const Slot &slot : slots)
    e.when(slot.isInside, [&] {
      Entry entry = tile.get(slot.number);
      entry.step = slot.run * tileSize + widen(entry.step);
      pass(0, slot.row, slot.run, slot.place, entry, deliver);
    });
  return ceilDiv(rows * chunksInRow, chunksInTile);
}

// In this form of the network every comparison ascends: the first step of a merge pairs its two
// halves in mirror image.
void RowSorter::sortShared(const Entries &tile, Val chunk) const {
  Var half(e.constant(1, DType::U32));
  Var distance(half.get());
  e.loopWhile([&] { return half.get() < narrow(chunk); },
              [&] {
                Val apart = distance.get();
                Val flip = select(eq(apart, half.get()), 2 * apart - 1, apart);
                for (int64_t first = 0; first < spanAfter(0) / 2; first += group.size) {
                  Val pair = narrow(group.thread) + first;
                  Val low = 2 * pair - (pair & (apart - 1));
                  Entry lower = tile.get(widen(low));
                  Entry upper = tile.get(widen(low ^ flip));
                  e.when(upper.precedes(lower), [&] {
                    tile.set(widen(low), upper);
                    tile.set(widen(low ^ flip), lower);
                  });
                }
                e.barrier();
                half.set(select(eq(apart, 1), 2 * half.get(), half.get()));
                distance.set(select(eq(apart, 1), half.get(), apart >> 1));
              });
}

namespace {

/// Counts the entries of one run that come before a key.
struct Search {
  Entries run;
  Val length;
  /// An earlier run has earlier steps, so its equal keys count too.
  Val isEarlier;
  Var before;
};

void bisect(ArrayRef<Search> searches, Val key, uint64_t longest) {
  emit::Emitter &e = key.emitter();
  e.loop(0, std::bit_width(longest), 1, [&](Val done) {
    Val stride = narrow(e.constant(std::bit_floor(longest)) >> done);
    for (const Search &search : searches) {
      Val probe = search.before.get() + stride;
      Val exists = probe <= search.length;
      Val other = search.run.keyOf(widen(select(exists, probe - 1, 0)));
      Val precedes = (other < key) | (eq(other, key) & search.isEarlier);
      search.before.set(select(exists & precedes, probe, search.before.get()));
    }
  });
}

} // namespace

Expr RowSorter::merge(int stage, Deliver deliver) const {
  int64_t span = spanAfter(stage - 1);
  Expr entries = rowSize(stage - 1);
  Expr count = min(max(steps - span, 0), 1) * rows * entries;
  group.withItem(frame.task(), count, [&](Val row) {
    Val own = takeCoordinate(frame, row, entries);
    Entries runs = runsOf(stage - 1, row);
    Entry entry = runs.get(own);
    Var place(takeCoordinate(frame, own, runSize(stage - 1)));
    Val size = frame.evaluate(runSize(stage - 1));

    // The last stage merges whatever is left.
    bool isLast = stage + 1 == stages;
    Val merged = isLast ? e.constant(0) : own / fanIn;
    Val end = isLast ? frame.evaluate(ceilDiv(steps, span)) : (merged + 1) * fanIn;
    int64_t longest = std::min(places.asConstant().value_or(span), span);
    int64_t atOnce = std::min(ceilDiv(steps, span).asConstant().value_or(fanIn), fanIn);
    e.loop(merged * fanIn, end, fanIn, [&](Val firstRun) {
      SmallVector<Search, fanIn> searches;
      for (int64_t other = 0; other < atOnce; ++other) {
        Val run = firstRun + other;
        Val length = select(eq(run, own), 0,
                            minimum(maximum(frame.evaluate(entries) - run * size, 0), size));
        searches.push_back({runs.from(select(length > 0, run * size, 0)), narrow(length), run < own,
                            Var(e.constant(0, DType::U32))});
      }
      bisect(searches, entry.key, longest);
      for (const Search &search : searches)
        place.set(place.get() + widen(search.before.get()));
    });
    pass(stage, row, merged, place.get(), entry, deliver);
  });
  return group.groupsFor(count);
}

} // namespace tw::gpu
