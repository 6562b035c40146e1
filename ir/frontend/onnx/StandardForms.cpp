// Makes up a standard node, and holds it to its row of the table like any other.

#include "ir/frontend/onnx/StandardForms.h"

namespace tw::onnx {

Formula importAs(const Call &call, StringRef op, int64_t opset, ArrayRef<Formula> inputs,
                 std::vector<Attribute> attributes) {
  Node node{.op = op.str(), .opset = opset};
  node.inputs.assign(inputs.size(), "input");
  node.outputs = {"output"};
  node.attributes = std::move(attributes);
  if (std::optional<std::string> problem = findProblem(node))
    return invalid("its {} {}", op, *problem);
  Call inner{call.graph, node, TW_TRY(valuesOf(inputs)), call.importSubgraph};
  return {call.graph, TW_TRY(importOperator(inner)).front()};
}

Attribute integerAttribute(StringRef name, int64_t value) {
  return {.name = name.str(), .kind = Attribute::Int, .integer = value};
}

Attribute realAttribute(StringRef name, float value) {
  return {.name = name.str(), .kind = Attribute::Float, .real = value};
}

Error checkGiven(const Call &call, ArrayRef<size_t> numbers) {
  for (size_t number : numbers)
    if (!call.input(number))
      return invalid("leaves out input {}, which it needs", number);
  return Error::success();
}

bool hasOutput(const Call &call, size_t number) {
  return number < call.node.outputs.size() && !call.node.outputs[number].empty();
}

AttributeRule integerChoice(StringRef name, std::vector<int64_t> choices) {
  auto refuse = [choices = std::move(choices)](const Attribute &attribute) {
    return llvm::is_contained(choices, attribute.integer)
               ? std::nullopt
               : std::optional(std::to_string(attribute.integer));
  };
  return {.name = name, .kind = Attribute::Int, .refuse = refuse};
}

} // namespace tw::onnx
