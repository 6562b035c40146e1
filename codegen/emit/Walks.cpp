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

Val emitPrefix(const Walk &walk, const Stretch &stretch, const Expr &mostSteps, Val before) {
  auto op = cast<PrefixOp>(walk.op);
  // The stretch is totalled on its own, since small steps would vanish beside a large start.
  Val empty = stretch.begin.emitter().identityFor(op);
  Total total(op.getFn(), broadcast(empty, stretch.row.laneCount()), mostSteps);
  auto soFar = [&] { return before ? applyFn(op.getFn(), before, total.get()) : total.get(); };
  forEachRun(stretch.begin, stretch.end, longestRun, total.isLong(), [&](Val begin, Val end) {
    forEachStep(walk, {stretch.row, begin, end}, [&](Point &point) {
      Val exclusive = soFar();
      Val element = point.get(op.getInput());
      total.addUncounted([&](Val sum) { return applyFn(op.getFn(), sum, element); });
      point.set(op, op.getExclusive() ? exclusive : soFar());
    });
    total.count(longestRun);
  });
  return soFar();
}

} // namespace tw::emit
