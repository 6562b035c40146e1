#include "codegen/emit/Total.h"

#include "codegen/emit/Scalars.h"

namespace tw::emit {

/// The rounded sum and what it has lost, by Knuth's two-sum. Beside an infinity the difference is
/// NaN, and nothing has been lost.
static std::pair<Val, Val> addExactly(Val settled, Val run) {
  Val sum = settled + run;
  Val ofRun = sum - settled;
  Val lost = (settled - (sum - ofRun)) + (run - ofRun);
  return {sum, select(isNan(lost), 0, lost)};
}

void settle(Ptr settled, Ptr run, int64_t lanes) {
  auto [sum, lost] = addExactly(settled.load(lanes), run.load(lanes));
  settled.store(sum);
  run.store(lost);
}

Total::Total(Fn fn, Val start, const Expr &steps) : fn(fn), run(start) {
  if (fn == Fn::Add && isFloat(start.dtype()) && !provablyAtMost(steps, longestRun))
    settled = {Var(constantLike(start, 0)), Var(start.emitter().constant(0, DType::I32))};
}

void Total::add(llvm::function_ref<Val(Val)> step, int64_t count) const {
  addUncounted(step);
  this->count(count);
}

void Total::count(const Operand &steps) const {
  if (!settled)
    return;
  Val inRun = settled->stepsInRun.get() + (steps.val ? convert(steps.val, DType::I32) : steps);
  settled->stepsInRun.set(inRun);
  inRun.emitter().when(inRun >= longestRun, [&] {
    auto [sum, lost] = addExactly(settled->sum.get(), run.get());
    settled->sum.set(sum);
    run.set(lost);
    settled->stepsInRun.set(0);
  });
}

void Total::add(Val element) const {
  add([&](Val total) { return applyFn(fn, total, element); });
}

void forEachRun(Val begin, Val end, int64_t size, bool isLong,
                llvm::function_ref<void(Val, Val)> body) {
  if (!isLong)
    return body(begin, end);
  begin.emitter().loop(begin, end, size,
                       [&](Val first) { body(first, minimum(first + size, end)); });
}

} // namespace tw::emit
