#include "ir/frontend/onnx/ImportState.h"

namespace tw::onnx {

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
