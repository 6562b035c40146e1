#include "ir/frontend/onnx/Handover.h"

#include "ir/frontend/builder/Formula.h"

namespace tw::onnx {

Expected<SmallVector<Value>>
Handover::settle(llvm::function_ref<Expected<SmallVector<Value>>()> attempt) {
  while (true) {
    isInUse = hasChanged = false;
    Expected<SmallVector<Value>> results = attempt();
    if (results || !hasChanged)
      return results;
    llvm::consumeError(results.takeError());
  }
}

Error Handover::packSequence(Sequence sequence, Form &form, SmallVector<Value> &tensors) {
  if (!sequence.stack && sequence.items.empty()) {
    if (!form.type)
      return Error::success();
    // With the sizes that its tensors will have, it need not be ragged.
    Shape shape(form.type.getShape());
    for (Expr &dim : shape)
      if (&dim == shape.begin() || !graph.assume().data.isInReach(dim))
        dim = 0;
    sequence.stack = TW_TRY(filled(graph, form.type.getDtype(), 0, shape));
  }
  Sequence whole = TW_TRY(stacked(graph, sequence, form.ragged));
  auto ragged = llvm::map_to_vector<4>(whole.extents, [](Value list) { return list != nullptr; });
  if (form.type && form.type.getRank() != typeOf(whole.stack).getRank())
    return invalid("a sequence holds tensors of different ranks");
  if (!form.type || ragged != form.ragged) {
    hasChanged |= isInUse;
    form = {true, typeOf(whole.stack), ragged};
  }
  tensors.push_back(whole.stack);
  llvm::copy_if(whole.extents, std::back_inserter(tensors),
                [](Value list) { return list != nullptr; });
  return Error::success();
}

Expected<SmallVector<Value>> Handover::pack(ArrayRef<Value> values) {
  if (forms.empty())
    for (Value value : values)
      forms.push_back({state.isContainer(value)});
  SmallVector<Value> tensors;
  for (auto [value, form] : llvm::zip_equal(values, forms)) {
    if (state.isEmptyOptional(value) || state.isContainer(value) != form.isSequence)
      return invalid("gives {} on only some paths", state.describe(value));
    if (std::optional<Sequence> sequence = state.sequence(value))
      TW_TRY(packSequence(*sequence, form, tensors));
    else
      tensors.push_back(value);
  }
  isInUse = true;
  if (hasChanged)
    return invalid("a sequence has changed its form");
  return tensors;
}

SmallVector<Value> Handover::unpack(ArrayRef<Value> tensors) {
  SmallVector<Value> values;
  for (const Form &form : forms) {
    if (!form.isSequence) {
      values.push_back(tensors.consume_front());
      continue;
    }
    Sequence sequence;
    if (form.type)
      sequence.stack = tensors.consume_front();
    for (bool isRagged : form.ragged)
      sequence.extents.push_back(isRagged ? tensors.consume_front() : Value());
    values.push_back(state.add(sequence));
  }
  llvm::append_range(values, tensors);
  return values;
}

} // namespace tw::onnx
