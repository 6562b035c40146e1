#include "ir/frontend/onnx/Sequence.h"

#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/builder/Selection.h"
#include "ir/frontend/onnx/LoopBody.h"

namespace tw::onnx {

static Value extentsAlong(const Sequence &sequence, size_t axis) {
  return axis < sequence.extents.size() ? sequence.extents[axis] : Value();
}

Expected<Value> itemAt(GraphBuilder &graph, const Sequence &sequence, Value position) {
  Sequence whole = TW_TRY(stacked(graph, sequence));
  Formula index = Formula(graph, position).reshape({});
  Formula item = Formula(graph, whole.stack).take(index, 0);
  for (auto [axis, sizes] : llvm::enumerate(whole.extents))
    if (sizes)
      item = item.slice(static_cast<int64_t>(axis), 0,
                        TW_TRY(countIn(graph, Formula(graph, sizes).take(index, 0))));
  return item;
}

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
    items.push_back(TW_TRY(itemAt(graph, sequence, TW_TRY(graph.iota(DType::I64, position, {})))));
  return items;
}

/// The stack without its padding, except along the tensors' axis `kept`. A run fails unless the
/// tensors are equal along the others.
static Formula unpadded(GraphBuilder &graph, const Sequence &sequence,
                        std::optional<size_t> kept = {}) {
  Formula stack(graph, sequence.stack);
  for (auto [axis, extents] : llvm::enumerate(sequence.extents)) {
    if (!extents || axis == kept)
      continue;
    Formula sizes(graph, extents);
    Expr largest = TW_TRY(countIn(graph, sizes.reduce(Fn::Max, 0)));
    if (!graph.assume().atMost(largest, TW_TRY(countIn(graph, sizes.reduce(Fn::Min, 0)))))
      return invalid("needs tensors of one size along axis {}", axis);
    stack = stack.slice(static_cast<int64_t>(axis) + 1, 0, largest);
  }
  return stack;
}

Expected<Value> stackOf(GraphBuilder &graph, const Sequence &sequence) {
  if (sequence.stack)
    return unpadded(graph, sequence);
  SmallVector<Value> rows;
  for (Value item : sequence.items)
    rows.push_back(TW_TRY(Formula(graph, item).insertAxes(0)));
  return graph.concat(rows, 0);
}

Expected<Value> concatOf(GraphBuilder &graph, const Sequence &sequence, int64_t axis) {
  if (!sequence.stack)
    return graph.concat(sequence.items, axis);
  axis = TW_TRY(checkAxis(axis, typeOf(sequence.stack).getRank() - 1));
  Value stack = TW_TRY(unpadded(graph, sequence, axis));
  Shape shape(shapeOf(stack).drop_front());
  Formula place = positions(graph, shape[axis]);
  shape[axis] *= sequence.length();
  Formula whole = Formula(graph, moveSteps(graph, stack, axis)).reshape(shape);
  Value extents = extentsAlong(sequence, axis);
  if (!extents)
    return whole;
  return whole.take((place < Formula(graph, extents).insertAxes(1)).then(offsetsOfTrue), axis);
}

/// Each list among `parts` becomes a stack for each of its tensors. Empty stacks are left out,
/// unless there is nothing else.
static Expected<SmallVector<Sequence, 0>> asStacks(GraphBuilder &graph, ArrayRef<Sequence> parts) {
  SmallVector<Sequence, 0> stacks;
  for (const Sequence &part : parts) {
    if (part.stack)
      stacks.push_back(part);
    for (Value item : part.items)
      stacks.push_back({.stack = TW_TRY(Formula(graph, item).insertAxes(0))});
  }
  if (stacks.empty())
    return invalid("needs a tensor, but its sequence is empty");
  auto isEmpty = [](const Sequence &stack) { return stack.length() == 0; };
  if (!llvm::all_of(stacks, isEmpty))
    llvm::erase_if(stacks, isEmpty);
  for (const Sequence &other : stacks)
    if (TensorType first = typeOf(stacks.front().stack), own = typeOf(other.stack);
        first.getDtype() != own.getDtype() || first.getRank() != own.getRank())
      return invalid("needs tensors of one type and rank in a sequence whose length or order "
                     "depends on the inputs");
  return stacks;
}

Expected<Sequence> stacked(GraphBuilder &graph, ArrayRef<Sequence> parts, ArrayRef<bool> ragged) {
  SmallVector<Sequence, 0> stacks = TW_TRY(asStacks(graph, parts));
  Shape widest(shapeOf(stacks.front().stack));
  Sequence whole{.extents = SmallVector<Value, 4>(widest.size() - 1)};
  for (auto [axis, extents] : llvm::enumerate(whole.extents)) {
    Expr &size = widest[axis + 1];
    bool isRagged = axis < ragged.size() && ragged[axis];
    for (const Sequence &part : stacks)
      isRagged |= extentsAlong(part, axis) || shapeOf(part.stack)[axis + 1] != size;
    if (!isRagged)
      continue;
    SmallVector<Value> lists;
    for (const Sequence &part : stacks) {
      const Expr &own = shapeOf(part.stack)[axis + 1];
      size = graph.named(max(size, own));
      Value list = extentsAlong(part, axis);
      lists.push_back(list ? list : TW_TRY(graph.iota(DType::I64, own, part.length())));
    }
    extents = TW_TRY(graph.concat(lists, 0));
  }

  SmallVector<Value> padded;
  for (const Sequence &part : stacks) {
    widest.front() = part.length();
    Shape added =
        llvm::map_to_vector<4>(llvm::zip_equal(widest, shapeOf(part.stack)),
                               [](auto pair) { return std::get<0>(pair) - std::get<1>(pair); });
    padded.push_back(TW_TRY(graph.pad(part.stack, graph.scalar(dtypeOf(part.stack), 0),
                                      Shape(widest.size(), 0), added)));
  }
  whole.stack = TW_TRY(graph.concat(padded, 0));
  return whole;
}

Expected<Sequence> chained(GraphBuilder &graph, ArrayRef<Sequence> parts) {
  bool canBeListed =
      llvm::all_of(parts, [](const Sequence &part) { return part.length().asConstant(); });
  if (llvm::any_of(parts, [](const Sequence &part) { return part.stack != nullptr; })) {
    std::optional<Sequence> whole = llvm::expectedToOptional(stacked(graph, parts));
    if (whole && !(whole->isRagged() && canBeListed))
      return std::move(*whole);
  }
  Sequence whole;
  for (const Sequence &part : parts)
    whole.items.append(TW_TRY(itemsOf(graph, part)));
  return whole;
}

Expected<Sequence> partOf(GraphBuilder &graph, const Sequence &sequence, const Expr &start,
                          const Expr &end) {
  if (!sequence.stack && (sequence.items.empty() || (start.asConstant() && end.asConstant())))
    return Sequence{SmallVector<Value>(
        ArrayRef(sequence.items).slice(start.constantTerm(), (end - start).constantTerm()))};
  Sequence part = TW_TRY(stacked(graph, sequence));
  Expr first = graph.named(start);
  Expr count = graph.named(end - start);
  for (Value &list : llvm::concat<Value>(llvm::MutableArrayRef(part.stack), part.extents))
    if (list)
      list = TW_TRY(Formula(graph, list).slice(0, first, count));
  return part;
}

} // namespace tw::onnx
