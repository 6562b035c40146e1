// The plain loop nest, which runs any kernel: each thread stores one vector, and neighbouring
// threads store neighbouring vectors. Each reduction is a loop within the thread.

#include "codegen/gpu/common/GpuGenerators.h"

namespace tw::gpu {
namespace {

/// 16 bytes of f32.
constexpr int64_t plainLanes = 4;

/// A part's results, as vectors in row-major order.
class Vectors {
public:
  Vectors(ThreadGroup &group, const Part &part, int64_t width)
      : e(group.e), frame(group.frame), part(part) {
    std::optional<unsigned> innermost =
        innermostIndex(StoreOp(part.stores.front()).getOffset(), part.indices);
    column = frame.orUnit(innermost);
    lanes = innermost ? width : 1;
    outer = part.indices - IndexSet::of(column);
    vectorsInRow = ceilDiv(frame.extent(column), lanes);
  }

  Expr count() const { return frame.structure.space.volume(outer) * vectorsInRow; }

  void store(Val number) const {
    Val first = (outer.empty() ? number : takeCoordinate(frame, number, vectorsInRow)) * lanes;
    auto storeLanes = [&](Val mask) {
      Point point = Point(frame).at(outer, number).along(column, {first, lanes, mask});
      // Every load comes before the first store, so all are in flight together.
      point.hoist(part.values());
      point.store(part.stores);
    };
    if (exactDiv(frame.extent(column), lanes))
      return storeLanes({});
    Val left = frame.lengthOf(column) - first;
    e.when(left >= lanes, [&] { storeLanes({}); }, [&] { storeLanes(firstLanes(left, lanes)); });
  }

private:
  GpuEmitter &e;
  const Frame &frame;
  const Part &part;
  unsigned column;
  int64_t lanes;
  IndexSet outer;
  Expr vectorsInRow;
};

void addPart(ThreadGroup &group, const Part &part, emit::TaskList &tasks, int64_t width) {
  Vectors vectors(group, part, width);
  tasks.add(group.groupsFor(vectors.count()), [&](Val task) {
    group.withItem(task, vectors.count(), [&](Val number) { vectors.store(number); });
  });
}

} // namespace

Expr emitLoops(ThreadGroup &group, GpuLoopsScheduleAttr schedule) {
  emit::TaskList tasks(group.frame);
  for (const Part &part : group.frame.structure.parts)
    addPart(group, part, tasks, schedule.getLanes());
  return tasks.size();
}

void addPlainParts(ThreadGroup &group, emit::TaskList &tasks) {
  for (const Part &part : group.frame.structure.parts)
    if (group.frame.structure.isPlain(part))
      addPart(group, part, tasks, plainLanes);
}

void storePlainParts(ThreadGroup &group, Val first, Val threads) {
  for (const Part &part : group.frame.structure.parts)
    if (group.frame.structure.isPlain(part)) {
      Vectors vectors(group, part, plainLanes);
      group.e.loop(first, group.frame.evaluate(vectors.count()), threads,
                   [&](Val number) { vectors.store(number); });
    }
}

Expr countPlainResults(const Frame &frame) {
  Expr count = 0;
  for (const Part &part : frame.structure.parts)
    if (frame.structure.isPlain(part))
      count += frame.structure.space.volume(part.indices);
  return count;
}

} // namespace tw::gpu
