#include "codegen/cpu/Ranges.h"

#include "codegen/emit/Scalars.h"

namespace tw::cpu {

Ranges::Ranges(KernelOp kernel, int64_t lanes) : lanes(lanes) {
  for (StoreOp store : kernel.getBody()->getOps<StoreOp>())
    if (store.getRange())
      stores.push_back(store);
}

void Ranges::extend(const Extremes &extremes, Val value, Val mask) const {
  auto fold = [&](const Var &total, Val terms, emit::Operand identity,
                  llvm::function_ref<Val(Val, Val)> combine) {
    if (mask)
      terms = select(mask, terms, identity);
    terms = reduceLanes(terms, combine, terms.lanes() < lanes ? 1 : lanes);
    total.set(combine(terms, total.get()));
  };
  fold(extremes.low, value, infinity, emit::minimum);
  fold(extremes.high, value, -infinity, emit::maximum);
  fold(extremes.nan, -convert(isNan(value), DType::I32), 0, std::bit_or());
}

void Ranges::beginTask(Frame &frame) {
  Emitter &e = frame.emitter;
  running.clear();
  for (size_t number = 0; number < stores.size(); ++number)
    running.push_back({Var(e.constant(infinity, DType::F32, lanes)),
                       Var(e.constant(-infinity, DType::F32, lanes)),
                       Var(e.constant(0, DType::I32, lanes))});
  frame.extendRange = [this](StoreOp store, Val value, Val mask) {
    extend(running[llvm::find(stores, store) - stores.begin()], value, mask);
  };
}

void Ranges::endTask(const Frame &frame, Ptr shared, const Expr &tasks) {
  Ptr next = shared.as(DType::F32) + (frame.evaluate(allTasks) + frame.task()) * floatsInTask();
  for (const auto &[low, high, nan] : running) {
    Val nanBits = reduceLanes(nan.get(), std::bit_or());
    for (Val extreme :
         {reduceLanes(low.get(), emit::minimum), reduceLanes(high.get(), emit::maximum)}) {
      next.store(bitcast(bitcast(extreme, DType::I32) | nanBits, DType::F32));
      next = next + 1;
    }
  }
  allTasks += tasks;
}

void Ranges::combine(const Frame &frame, Ptr shared) const {
  Emitter &e = frame.emitter;
  Ptr column = shared.as(DType::F32);
  for (StoreOp store : stores)
    for (auto [place, fn] : {std::pair(0, Fn::Min), std::pair(1, Fn::Max)}) {
      Var total(e.identityFor(fn, DType::F32));
      e.loop(0, frame.evaluate(allTasks), 1, [&](Val task) {
        total.set(emit::applyFn(fn, total.get(), (column + task * floatsInTask()).load()));
      });
      (frame.buffer(store.getRange()) + place).store(total.get());
      column = column + 1;
    }
}

} // namespace tw::cpu
