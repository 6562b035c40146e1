// Gives each call of a model's own function a copy of the body, with the call's attributes in it.

#include "ir/frontend/onnx/Operator.h"

namespace tw::onnx {
namespace {

/// A few functions that call each other twice can stand for more nodes than memory holds.
constexpr int64_t maxCopiedNodes = 1 << 20;

/// A function as one node calls it.
struct Instance {
  /// The call's attribute, or the function's default, or null.
  const Attribute *argument(StringRef name) const {
    const Attribute *given = call.find(name);
    return given ? given : findAttribute(function.defaults, name);
  }

  const Node &call;
  const Function &function;
  /// The parameters that the call leaves out.
  llvm::StringSet<> absent;
};

Error bindAttributes(Node &node, const Instance &instance) {
  for (Attribute &attribute : std::exchange(node.attributes, {})) {
    const Attribute *value =
        attribute.reference.empty() ? &attribute : instance.argument(attribute.reference);
    if (!value)
      continue;
    if (value != &attribute && value->kind == Attribute::Subgraph)
      return invalid("{} is not supported with a graph in the attribute \"{}\"",
                     instance.call.describe(), attribute.reference);
    node.attributes.push_back(*value);
    node.attributes.back().name = attribute.name;
  }
  return Error::success();
}

class Expander {
public:
  explicit Expander(const Functions &functions) : functions(functions) {}

  Error expand(Block &block, int depth) {
    for (Node &node : block.nodes) {
      auto found = functions.find({node.op, node.overload});
      if (found != functions.end() && !findOperator(node)) {
        if (depth >= maxNesting)
          return invalid("the function {} calls itself, or lies under more than {} others", node.op,
                         maxNesting);
        node.blocks = {TW_TRY(instantiate(node, found->second))};
        node.isCall = true;
      }
      for (Block &inner : node.blocks)
        TW_TRY(expand(inner, depth + 1));
    }
    return Error::success();
  }

private:
  Expected<Block> instantiate(const Node &call, const Function &function) {
    Block body = function.body;
    if (call.inputs.size() > body.parameters.size() || call.outputs.size() > body.results.size())
      return invalid("{} has {} inputs and {} outputs, but its function has {} and {}",
                     call.describe(), call.inputs.size(), call.outputs.size(),
                     body.parameters.size(), body.results.size());
    Instance instance{call, function};
    for (auto [number, parameter] : llvm::enumerate(body.parameters))
      if (number >= call.inputs.size() || call.inputs[number].empty())
        instance.absent.insert(std::exchange(parameter, {}));
    TW_TRY(bind(body, instance));
    return body;
  }

  Error bind(Block &block, const Instance &instance) {
    for (Node &node : block.nodes) {
      if (++copiedNodes > maxCopiedNodes)
        return invalid("the model's functions stand for more than {} nodes", maxCopiedNodes);
      node.name = fmt::format("{}/{}", instance.call.name, node.name);
      for (std::string &input : node.inputs)
        if (instance.absent.contains(input))
          input.clear();
      TW_TRY(bindAttributes(node, instance));
      for (Block &inner : node.blocks)
        TW_TRY(bind(inner, instance));
    }
    return Error::success();
  }

  const Functions &functions;
  int64_t copiedNodes = 0;
};

} // namespace

Error expandCalls(Block &block, const Functions &functions) {
  return Expander(functions).expand(block, 0);
}

} // namespace tw::onnx
