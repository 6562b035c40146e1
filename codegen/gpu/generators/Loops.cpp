// The plain loop nest, which runs any kernel: each thread stores one vector, and neighbouring
// threads store neighbouring vectors. Each reduction is a loop within the thread.

#include "codegen/gpu/generators/Generators.h"

namespace tw::gpu {

static void addPart(ThreadGroup &group, const Part &part, emit::TaskList &tasks, int64_t width) {
  Frame &frame = group.frame;
  std::optional<unsigned> innermost =
      innermostIndex(StoreOp(part.stores.front()).getOffset(), part.indices);
  unsigned column = frame.orUnit(innermost);
  int64_t lanes = innermost ? width : 1;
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

Expr emitLoops(ThreadGroup &group, GpuLoopsScheduleAttr schedule) {
  emit::TaskList tasks(group.frame);
  for (const Part &part : group.frame.structure.parts)
    addPart(group, part, tasks, schedule.getLanes());
  return tasks.size();
}

void addPlainParts(ThreadGroup &group, emit::TaskList &tasks) {
  constexpr int64_t lanes = 4; // 16 bytes of f32.
  for (const Part &part : group.frame.structure.parts)
    if (group.frame.structure.isPlain(part))
      addPart(group, part, tasks, lanes);
}

} // namespace tw::gpu
