#include "codegen/cpu/winograd/PlainWindows.h"

namespace tw::cpu::winograd {

constexpr int64_t windowsInPatch = patchSide * patchSide;

PlainWindows::PlainWindows(Frame &frame, const TileFunction &tile, int64_t channels,
                           int64_t mostPatches)
    : e(frame.emitter), tile(tile), channels(channels),
      copies(frame.allocate(tile.step.sums, mostPatches * points * channels)),
      count(frame.allocate(DType::I64, 1)),
      starts(frame.allocate(DType::I64, mostPatches * windowsInPatch)),
      sums(
          frame.allocate(tile.step.sums, mostPatches * windowsInPatch * tile.vectors * tile.lanes)),
      numbers(frame.allocate(DType::I64, mostPatches * windowsInPatch)) {}

void PlainWindows::add(Val patch, const Pixels &pixels) const {
  auto offsetOf = [&](Val row, Val column) {
    return ((patch * side + row) * side + column) * channels;
  };
  e.loop(0, pixels.rows + (taps - 1), 1, [&](Val row) {
    Span run = pixels.channels;
    run.end = (pixels.columns + (taps - 1)) * channels;
    Ptr source = pixels.at(row, e.constant(0));
    Ptr target = copies + offsetOf(row, e.constant(0));
    forEachVector(run, tile.lanes, [&](const Lanes &range) {
      Val values = (source + range.first).load(range.count, range.mask);
      (target + range.first).store(convert(values, tile.step.sums), range.mask);
    });
  });
  e.loop(0, pixels.rows, 1, [&](Val row) {
    e.loop(0, pixels.columns, 1, [&](Val column) {
      Val start = offsetOf(row, column);
      Val known = count.load();
      Var isNew(eq(known, 0));
      e.when(known > 0, [&] { isNew.set(~areEqual(start, (starts + (known - 1)).load())); });
      e.when(isNew.get(), [&] {
        (starts + known).store(start);
        count.store(known + 1);
      });
      (numbers + (patch * windowsInPatch + row * patchSide + column)).store(count.load() - 1);
    });
  });
}

Val PlainWindows::areEqual(Val first, Val second) const {
  int64_t run = taps * channels;
  Var isEqual(e.constant(true, DType::Bool));
  Var next(e.constant(0));
  e.loopWhile([&] { return isEqual.get() & (next.get() < run); },
              [&] {
                Val mask = run % tile.lanes == 0 ? Val() : firstLanes(run - next.get(), tile.lanes);
                Val difference = e.constant(0, DType::U32, tile.lanes);
                for (int64_t row = 0; row < taps; ++row) {
                  Ptr bits = copies.as(DType::U32) + (next.get() + row * side * channels);
                  difference = difference | ((bits + first).load(tile.lanes, mask) ^
                                             (bits + second).load(tile.lanes, mask));
                }
                isEqual.set(~anyLane(ne(difference, 0)));
                next.set(next.get() + tile.lanes);
              });
  return isEqual.get();
}

void PlainWindows::multiply(llvm::function_ref<Ptr(int64_t, Val)> weightsAt) const {
  constexpr int64_t deepest = 384; // So many rows of a strip's weights stay in L1.
  int64_t run = taps * channels;
  int64_t depth = llvm::divideCeilSigned(run, llvm::divideCeilSigned(run, deepest));
  int64_t width = tile.vectors * tile.lanes;
  Ptr oneRun = e.stackArray(DType::I64, 1);
  Val zero = e.constant(0);
  oneRun.store(zero);
  Val windows = count.load();
  e.loop(0, select(windows > 0, taps, 0), 1, [&](Val row) {
    e.loop(0, run, depth, [&](Val k) {
      TileFunction::Arguments arguments{.runs = e.constant(1),
                                        .depth = minimum(run - k, depth),
                                        .lhs = copies + (row * (side * channels) + k),
                                        .runOffsets = oneRun,
                                        .sumStride = e.constant(width),
                                        .resumes = row + k > 0,
                                        .ahead = e.constant(depth * rt::panelBytes),
                                        .aheadStep =
                                            e.constant(RegisterTile::unroll * rt::panelBytes)};
      for (int64_t offset = 0; offset < width; offset += tile.lanes)
        arguments.rhs.push_back(weightsAt(offset, row * run + k));
      forEachEvenTile(windows, tile.maxRows, [&](Val, Val first, Val rows) {
        arguments.rows = rows;
        arguments.rowOffsets = starts + first;
        arguments.sums = sums + first * width;
        tile.call(arguments);
      });
    });
  });
}

Ptr PlainWindows::sumsOf(Val patch, Val row, Val column) const {
  Val number = (numbers + (patch * windowsInPatch + row * patchSide + column)).load();
  return sums + number * (tile.vectors * tile.lanes);
}

} // namespace tw::cpu::winograd
