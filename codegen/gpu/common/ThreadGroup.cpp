#include "codegen/gpu/common/ThreadGroup.h"

namespace tw::gpu {

void ThreadGroup::withItem(Val task, const Expr &count, llvm::function_ref<void(Val)> body) const {
  Val number = task * size + thread;
  e.when(number < frame.evaluate(count), [&] { body(number); });
}

void ThreadGroup::forEachInBatches(Val begin, Val end, Val stride, int64_t count,
                                   llvm::function_ref<void(Batch)> body) const {
  e.loop(begin, end, stride * count, [&](Val first) {
    SmallVector<std::pair<Val, Val>> batch{{first, e.constant(true, DType::Bool)}};
    for (int64_t next = 1; next < count; ++next) {
      Val isInside = first + stride * next < end;
      batch.emplace_back(select(isInside, first + stride * next, first), isInside);
    }
    body(batch);
  });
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

Val ThreadGroup::scan(Val value, Val &before, int64_t width, Combiner with) {
  auto takeEarlier = [&](Val other, Val isEarlier) {
    before = select(isEarlier, with(before, other), before);
  };
  return meet({value}, width, 1, with, takeEarlier).front();
}

SmallVector<Val> ThreadGroup::meet(SmallVector<Val> values, int64_t width, int64_t stride,
                                   Combiner with, llvm::function_ref<void(Val, Val)> onMeeting) {
  DType dtype = values.front().dtype();
  int64_t distance = stride;
  int64_t span = width * stride;
  for (; distance < std::min(span, e.target.warpSize()); distance *= 2)
    for (Val &value : values) {
      DType carrier = sizeOf(dtype) < 4 ? DType::I32 : dtype;
      Val other = convert(e.exchange(convert(value, carrier), distance), dtype);
      if (onMeeting)
        onMeeting(other, ne(thread & distance, 0));
      value = with(value, other);
    }

  // Beyond a warp, each round through shared memory takes two barriers, so it combines many.
  constexpr int64_t mostInRound = 16;
  while (distance < span) {
    Ptr &mailbox = mailboxes[{dtype, values.size()}];
    if (!mailbox)
      mailbox = share(dtype, size * std::ssize(values));
    int64_t count = std::min(mostInRound, span / distance);
    Val place = thread & ((count - 1) * distance);
    for (auto [number, value] : llvm::enumerate(values))
      (mailbox + thread + number * size).store(value);
    e.barrier();
    for (auto [number, value] : llvm::enumerate(values))
      for (int64_t member = 0; member < count; ++member) {
        Val other = (mailbox + (thread - place) + (number * size + member * distance)).load();
        if (onMeeting)
          onMeeting(other, place > member * distance);
        value = member == 0 ? other : with(value, other);
      }
    e.barrier();
    distance *= count;
  }
  return values;
}

} // namespace tw::gpu
