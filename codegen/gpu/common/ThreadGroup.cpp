#include "codegen/gpu/common/ThreadGroup.h"

namespace tw::gpu {

void ThreadGroup::withItem(Val task, const Expr &count, llvm::function_ref<void(Val)> body) const {
  Val number = task * size + thread;
  e.when(number < frame.evaluate(count), [&] { body(number); });
}

void ThreadGroup::branch(const Expr &flag, llvm::function_ref<void()> then,
                         llvm::function_ref<void()> otherwise) const {
  if (flag.asConstant())
    return flag == 0 ? otherwise() : then();
  e.when(ne(frame.evaluate(flag), 0), then, otherwise);
}

Ptr ThreadGroup::share(DType dtype, int64_t count) {
  sharedUsed += count * sizeOf(dtype);
  return e.sharedArray(dtype, count);
}

SmallVector<Val> ThreadGroup::combine(SmallVector<Val> values, int64_t width,
                                      llvm::function_ref<Val(Val, Val)> with) {
  DType dtype = values.front().dtype();
  int64_t distance = 1;
  for (; distance < std::min(width, e.target.warpSize()); distance *= 2)
    for (Val &value : values) {
      DType carrier = sizeOf(dtype) < 4 ? DType::I32 : dtype;
      value = with(value, convert(e.exchange(convert(value, carrier), distance), dtype));
    }

  // Beyond a warp, each round through shared memory takes two barriers, so it combines many.
  constexpr int64_t mostInRound = 16;
  while (distance < width) {
    Ptr &mailbox = mailboxes[{dtype, values.size()}];
    if (!mailbox)
      mailbox = share(dtype, size * std::ssize(values));
    int64_t count = std::min(mostInRound, width / distance);
    for (auto [number, value] : llvm::enumerate(values))
      (mailbox + thread + number * size).store(value);
    e.barrier();
    for (auto [number, value] : llvm::enumerate(values)) {
      Ptr first = mailbox + (thread & ~((count - 1) * distance)) + number * size;
      value = first.load();
      for (int64_t other = 1; other < count; ++other)
        value = with(value, (first + other * distance).load());
    }
    e.barrier();
    distance *= count;
  }
  return values;
}

} // namespace tw::gpu
