// The plain loop nest, which runs any kernel: each thread stores one vector, and neighbouring
// threads store neighbouring vectors. Each reduction is a loop within the thread.

#include "codegen/gpu/generators/Generators.h"

namespace tw::gpu {

Expr emitLoops(ThreadGroup &group, GpuLoopsScheduleAttr schedule) {
  Frame &frame = group.frame;
  emit::TaskList tasks(frame);
  for (const Part &part : frame.structure.parts) {
    std::optional<unsigned> innermost =
        innermostIndex(StoreOp(part.stores.front()).getOffset(), part.indices);
    unsigned column = frame.orUnit(innermost);
    int64_t lanes = innermost ? schedule.getLanes() : 1;
    IndexSet outer = part.indices - IndexSet::of(column);
    Expr vectorsInRow = ceilDiv(frame.extent(column), lanes);
    Expr vectors = frame.structure.space.volume(outer) * vectorsInRow;

    tasks.add(ceilDiv(vectors, group.size), [&](Val task) {
      Val number = task * group.size + group.thread;
      group.e.when(number < frame.evaluate(vectors), [&] {
        Val first = (outer.empty() ? number : takeCoordinate(frame, number, vectorsInRow)) * lanes;
        auto store = [&](Val mask) {
          Point point = Point(frame).at(outer, number).along(column, {first, lanes, mask});
          // Every load comes before the first store, so all are in flight together.
          point.hoist(part.values());
          for (StoreOp op : part.stores)
            point.store(op);
        };
        if (exactDiv(frame.extent(column), lanes))
          return store({});
        Val left = frame.evaluate(frame.extent(column)) - first;
        group.e.when(left >= lanes, [&] { store({}); }, [&] { store(firstLanes(left, lanes)); });
      });
    });
  }
  return tasks.size();
}

} // namespace tw::gpu
