#include "codegen/emit/Tasks.h"

namespace tw::emit {

Val firstLanes(Val count, int64_t lanes) {
  // Narrow numbers make the comparison a single instruction.
  return count.emitter().laneNumbers(lanes, DType::I32) <
         convert(minimum(count, lanes), DType::I32);
}

void TaskList::add(const Expr &count, llvm::function_ref<void(Val)> body) {
  Val number = task - frame.evaluate(total);
  frame.emitter.when(bitcast(number, DType::U64) < bitcast(frame.evaluate(count), DType::U64),
                     [&] { body(number); });
  total += count;
}

Val takeCoordinate(const Frame &frame, Val &number, const Expr &extent) {
  auto of = [&](const Expr &expr) {
    return frame.evaluate(expr, [&](unsigned) { return number; });
  };
  Val coordinate = of(mod(Expr::index(0), extent));
  number = of(floorDiv(Expr::index(0), extent));
  return coordinate;
}

} // namespace tw::emit
