#include "codegen/cpu/DeepSums.h"

#include "codegen/emit/Total.h"

namespace tw::cpu {

/// Deep enough for a register tile to repay its loads and stores.
constexpr int64_t deepBlock = 2 * emit::longestRun;
constexpr int64_t blocksInRun = 16;

DeepSums::DeepSums(Frame &frame, const Product &product, int64_t count, int64_t lanes)
    : frame(frame), isDeep(product.isDeep(frame.structure)), lanes(lanes),
      settled(frame.allocate(dtypeOf(product.lhs), isDeep * count)) {}

Expr DeepSums::blockSize(int64_t usual) const {
  return usual - isDeep * std::max<int64_t>(usual - deepBlock, 0);
}

void DeepSums::beforeBlock(Val number, Val blocks, Ptr sums, Val count) const {
  if (isDeep == 0)
    return;
  Emitter &e = frame.emitter;
  auto forEachSum = [&](Val condition, llvm::function_ref<void(Ptr, Ptr)> body) {
    e.when(condition,
           [&] { e.loop(0, count, lanes, [&](Val i) { body(settled + i, sums + i); }); });
  };
  e.when(ne(frame.evaluate(isDeep), 0), [&] {
    forEachSum(eq(number, 0),
               [&](Ptr total, Ptr) { total.store(e.constant(0, total.dtype(), lanes)); });
    forEachSum(eq(number % blocksInRun, blocksInRun - 1),
               [&](Ptr total, Ptr run) { emit::settle(total, run, lanes); });
    forEachSum(eq(number, blocks - 1),
               [&](Ptr total, Ptr run) { run.store(total.load(lanes) + run.load(lanes)); });
  });
}

} // namespace tw::cpu
