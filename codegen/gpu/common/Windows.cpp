// Pooling and depthwise convolution: each thread reduces a tile of neighbouring windows in
// registers, for one vector of channels. Neighbouring threads take neighbouring vectors.

#include "codegen/emit/WindowReduction.h"
#include "codegen/gpu/common/GpuGenerators.h"

namespace tw::gpu {

Expr emitWindows(ThreadGroup &group, const Window &window, GpuWindowScheduleAttr schedule) {
  Frame &frame = group.frame;
  int64_t lanes = schedule.getLanes();
  int64_t tile = schedule.getTile();
  unsigned across = frame.orUnit(window.across);
  IndexSet outer = window.part->indices - IndexSet::of(window.column) - IndexSet::of(across);
  Expr vectors = ceilDiv(frame.extent(window.column), lanes);
  Expr tiles = ceilDiv(frame.extent(across), tile);
  Expr threads = frame.structure.space.volume(outer) * tiles * vectors;

  emit::TaskList tasks(frame);
  tasks.add(group.groupsFor(threads), [&](Val task) {
    group.withItem(task, threads, [&](Val number) {
      Val column = takeCoordinate(frame, number, vectors) * lanes;
      Val first = takeCoordinate(frame, number, tiles) * tile;
      Val mask = exactDiv(frame.extent(window.column), lanes)
                     ? Val()
                     : firstLanes(frame.lengthOf(window.column) - column, lanes);
      Point point = Point(frame).at(outer, number).along(window.column, {column, lanes, mask});
      auto whole = [&] { storeWindows(frame, window, point, first, tile); };
      if (exactDiv(frame.extent(across), tile))
        return whole();
      Val end = frame.lengthOf(across);
      // The last tile moves back, and stores some of the same results as the one before it.
      if (provablyAtMost(tile, frame.extent(across)))
        return storeWindows(frame, window, point, minimum(first, end - tile), tile);
      group.e.when(first + tile <= end, whole, [&] {
        group.e.loop(first, end, 1, [&](Val one) { storeWindows(frame, window, point, one, 1); });
      });
    });
  });
  addPlainParts(group, tasks);
  return tasks.size();
}

} // namespace tw::gpu
