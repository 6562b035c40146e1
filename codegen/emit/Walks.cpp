#include "codegen/emit/Walks.h"

#include "codegen/emit/Scalars.h"

namespace tw::emit {

static void forEachStep(const Walk &walk, const Stretch &stretch,
                        llvm::function_ref<void(Point &)> visit) {
  stretch.begin.emitter().loop(stretch.begin, stretch.end, 1, [&](Val step) {
    Point point = stretch.row.at(walk.over, step);
    visit(point);
    point.store(walk.stores);
  });
}

void emitUpdates(const Walk &walk, const Stretch &stretch) {
  forEachStep(walk, stretch, [&](Point &point) { point.update(cast<UpdateOp>(walk.op)); });
}

Val emitPrefix(const Walk &walk, const Stretch &stretch, Val before) {
  auto op = cast<PrefixOp>(walk.op);
  Var total(broadcast(before, stretch.row.laneCount()));
  forEachStep(walk, stretch, [&](Point &point) {
    Val exclusive = total.get();
    Val inclusive = applyFn(op.getFn(), exclusive, point.get(op.getInput()));
    total.set(inclusive);
    point.set(op, op.getExclusive() ? exclusive : inclusive);
  });
  return total.get();
}

} // namespace tw::emit
