#include "codegen/emit/Total.h"

#include "codegen/emit/Scalars.h"

namespace tw::emit {

// Knuth's two-sum. Beside an infinity the difference is NaN, and nothing has been lost.
std::pair<Val, Val> addExactly(Val settled, Val run) {
  Val sum = settled + run;
  Val ofRun = sum - settled;
  Val lost = (settled - (sum - ofRun)) + (run - ofRun);
  return {sum, select(isNan(lost), 0, lost)};
}

Total::Total(Fn fn, Val start, const Expr &steps) : fn(fn), run(start) {
  if (fn == Fn::Add && isFloat(start.dtype()) && !provablyAtMost(steps, longestRun))
    settled = {Var(constantLike(start, 0)), Var(start.emitter().constant(0, DType::I32))};
}

void Total::add(llvm::function_ref<Val(Val)> step, int64_t count) const {
  run.set(step(run.get()));
  if (!settled)
    return;
  Val steps = settled->stepsInRun.get() + count;
  settled->stepsInRun.set(steps);
  steps.emitter().when(count == 1 ? eq(steps, longestRun) : steps >= longestRun, [&] {
    auto [sum, lost] = addExactly(settled->sum.get(), run.get());
    settled->sum.set(sum);
    run.set(lost);
    settled->stepsInRun.set(0);
  });
}

void Total::add(Val element) const {
  add([&](Val total) { return applyFn(fn, total, element); });
}

} // namespace tw::emit
