#include "codegen/emit/Walks.h"

#include "codegen/emit/Scalars.h"
#include "codegen/emit/Total.h"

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

void emitPrefix(const Walk &walk, const Stretch &stretch, const Expr &mostSteps) {
  auto op = cast<PrefixOp>(walk.op);
  Val empty = stretch.begin.emitter().identityFor(op);
  Total total(op.getFn(), broadcast(empty, stretch.row.laneCount()), mostSteps);
  forEachRun(stretch.begin, stretch.end, longestRun, total.isLong(), [&](Val begin, Val end) {
    forEachStep(walk, {stretch.row, begin, end}, [&](Point &point) {
      Val exclusive = total.get();
      Val element = point.get(op.getInput());
      total.addUncounted([&](Val sum) { return applyFn(op.getFn(), sum, element); });
      point.set(op, op.getExclusive() ? exclusive : total.get());
    });
    total.count(longestRun);
  });
}

} // namespace tw::emit
