// Handles, and the conversions between the two forms of a sequence.

#include "ir/frontend/onnx/ImportState.h"

#include "ir/frontend/builder/Checks.h"

namespace tw::onnx {

Expected<SmallVector<Value>> itemsOf(GraphBuilder &graph, const Sequence &sequence) {
  constexpr int64_t mostItems = 1 << 16; // Each is an op, and no real list is near this.
  if (!sequence.stack)
    return sequence.items;
  int64_t length = TW_TRY(demandSize(sequence.length()));
  if (length > mostItems)
    return invalid("cannot take a sequence of {} tensors apart; the limit is {}", length,
                   mostItems);
  SmallVector<Value> items;
  for (int64_t position : llvm::seq(length))
    items.push_back(TW_TRY(Formula(graph, sequence.stack).at(0, position)));
  return items;
}

Expected<Value> stackOf(GraphBuilder &graph, const Sequence &sequence) {
  if (sequence.stack)
    return sequence.stack;
  SmallVector<Value> rows;
  for (Value item : sequence.items)
    rows.push_back(TW_TRY(Formula(graph, item).insertAxes(0)));
  return graph.concat(rows, 0);
}

/// The parts as one stack, which fails unless all their tensors may have one shape.
static Expected<Value> stackTogether(GraphBuilder &graph, ArrayRef<Sequence> parts) {
  SmallVector<Value> stacks;
  for (const Sequence &part : parts)
    if (part.length() != 0)
      stacks.push_back(TW_TRY(stackOf(graph, part)));
  return graph.concat(stacks, 0);
}

Expected<Sequence> chained(GraphBuilder &graph, ArrayRef<Sequence> parts) {
  if (llvm::any_of(parts, [](const Sequence &part) { return part.stack != nullptr; })) {
    size_t guards = graph.assume().size();
    if (std::optional<Value> stack = llvm::expectedToOptional(stackTogether(graph, parts)))
      return Sequence{.stack = *stack};
    graph.assume().truncate(guards);
  }
  Sequence whole;
  for (const Sequence &part : parts)
    whole.items.append(TW_TRY(itemsOf(graph, part)));
  return whole;
}

Value ImportState::add(std::optional<Sequence> sequence) {
  Value handle = graph.scalar(DType::Bool, 0);
  containers[handle] = std::move(sequence);
  return handle;
}

Value ImportState::addCarried() {
  Value handle = add(std::nullopt);
  containers[handle] = Sequence{.earlier = handle};
  return handle;
}

std::string ImportState::describe(Value value) const {
  if (!isContainer(value))
    return typeOf(value).str();
  return isEmptyOptional(value) ? "an empty optional" : "a sequence";
}

} // namespace tw::onnx
