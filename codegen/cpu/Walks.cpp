// Scatters, scans and sorts.
//
//   for row in the task's rows:              all that the walk leaves but the index of the lanes
//     for vector in the task's piece of that index:
//       take the steps in order

#include "codegen/cpu/Generators.h"
#include "codegen/cpu/Iteration.h"
#include "codegen/cpu/SortingNetwork.h"

namespace tw::cpu {

KernelNeeds emitWalk(Frame &frame, const Walk &walk, WalkScheduleAttr schedule) {
  if (isa<SpectrumOp>(walk.op))
    return emitSpectra(frame, walk, schedule);
  Emitter &e = frame.emitter;
  const IndexSpace &space = frame.structure.space;
  Expr steps = space.volume(walk.over);
  Expr places = min(space.volume(walk.stored), steps);
  std::optional<emit::Entries> run;
  std::optional<SortingNetwork> network;
  Expr usesNetwork = 0;
  if (auto order = dyn_cast<OrderOp>(walk.op)) {
    // Its keys are narrow, whatever the kernel stores.
    int64_t keyLanes = e.conventions.vectorBytes / sizeOf(DType::I32);
    if (emit::keyTypeOf(order) == DType::I32 && walk.over.size() == 1 && schedule.getLanes() > 1)
      usesNetwork =
          (1 - isAtMost(places, SortingNetwork::fewestPlaces - 1)) * isAtMost(steps, INT32_MAX);
    if (usesNetwork != 0)
      network.emplace(frame, walk, places, keyLanes);
    if (usesNetwork != 1)
      run.emplace(frame, emit::keyTypeOf(order), places * (1 - usesNetwork));
  }

  auto takeSteps = [&](const emit::Stretch &all) {
    if (isa<PrefixOp>(walk.op)) {
      emitPrefix(walk, all, steps);
    } else if (isa<OrderOp>(walk.op)) {
      if (network)
        e.when(ne(frame.evaluate(usesNetwork), 0), [&] { network->sortRow(all.row); });
      if (!run)
        return;
      Val count = frame.evaluate(places * (1 - usesNetwork));
      e.when(count > 0, [&] { selectFirst(frame, walk, all, count, *run, schedule.getLanes()); });
      e.loop(0, count, 1,
             [&](Val place) { storePlace(walk, all.row, place, run->get(place).step); });
    } else {
      emitUpdates(walk, all);
    }
  };

  std::optional<unsigned> laneIndex = walk.laneIndex(frame.structure);
  unsigned column = frame.orUnit(laneIndex);
  int64_t lanes = laneIndex ? schedule.getLanes() : 1;
  IndexSet outer = walk.rows - IndexSet::of(column);
  Expr pieceSize = lanes * max(floorDiv(schedule.getTaskSize(), lanes * steps), 1);
  RowTasks rows{frame, outer, column, pieceSize, max(floorDiv(pieceSize, frame.extent(column)), 1)};

  auto [piece, firstRow, endRow] = rows.shareOf(frame.task());
  e.loop(firstRow, endRow, 1, [&](Val row) {
    Point inRow = Point(frame).at(outer, row);
    forEachVector(piece, lanes, [&](const Lanes &range) {
      takeSteps({inRow.along(column, range), e.constant(0), frame.evaluate(steps)});
    });
  });
  return {rows.count()};
}

} // namespace tw::cpu
