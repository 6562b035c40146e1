// Sorts, and the first few of a row's keys.

#include "codegen/gpu/common/GpuGenerators.h"
#include "codegen/gpu/common/RowSorter.h"

namespace tw::gpu {

Generator sortGenerator(const KernelStructure &structure, const Walk &walk,
                        GpuWalkScheduleAttr schedule) {
  const IndexSpace &space = structure.space;
  Expr steps = space.volume(walk.over);
  RowSorter::Sizes sizes{space.volume(walk.rows), steps, min(space.volume(walk.stored), steps)};
  auto emit = [=](ThreadGroup &group, int stage) {
    auto op = cast<OrderOp>(walk.op);
    auto rowAt = [&](Val row) { return Point(group.frame).at(walk.rows, row); };
    return RowSorter(group, schedule, emit::keyTypeOf(op), sizes)
        .emitStage(
            stage, [&](Val row, Val step) { return keyAt(rowAt(row).at(walk.over, step), op); },
            [&](Val row, Val place, const emit::Entry &entry) {
              storePlace(walk, rowAt(row), place, entry.step);
            });
  };
  return {SmallVector<int64_t, 2>(RowSorter::stagesFor(steps, schedule), schedule.getThreads()),
          emit};
}

} // namespace tw::gpu
