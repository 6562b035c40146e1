#include "ir/frontend/onnx/GraphOutputs.h"

#include "ir/frontend/builder/GraphBuilder.h"

namespace tw::onnx {

SmallVector<StringRef> namesUsedBy(const Node &node) {
  auto names = llvm::to_vector_of<StringRef>(node.inputs);
  if (!node.isCall) {
    for (const Block &block : node.blocks) {
      llvm::append_range(names, block.results);
      for (const Node &inner : block.nodes)
        llvm::append_range(names, namesUsedBy(inner));
    }
  }
  llvm::erase(names, "");
  return names;
}

/// Every name of `block`, with the node that defines it, or null.
static llvm::StringMap<Node *> producersIn(Block &block) {
  llvm::StringMap<Node *> producers;
  for (const std::string &parameter : block.parameters)
    producers[parameter] = nullptr;
  for (const StoredTensor &initializer : block.initializers)
    producers[initializer.name] = nullptr;
  for (Node &node : block.nodes)
    for (const std::string &output : node.outputs)
      producers[output] = &node;
  producers.erase("");
  return producers;
}

void unzipOutputs(Graph &graph) {
  llvm::StringMap<Node *> producers = producersIn(graph.body);
  for (size_t number : llvm::seq(graph.outputs.size())) {
    std::string name = graph.outputs[number].name;
    Node *node = producers.lookup(name);
    // Converters rename a result with an Identity.
    if (node && node->op == "Identity" && node->inputs.size() == 1)
      node = producers.lookup(node->inputs.front());
    if (!node || node->op != "ai.onnx.ml.ZipMap" || node->outputs.size() != 1)
      continue;
    graph.outputs[number] = {name, DType::F32};
    std::erase_if(graph.refusals, [&](const Refusal &refusal) { return refusal.tensor == name; });
    std::string labels = name + "_labels";
    while (!producers.try_emplace(labels, node).second)
      labels += '_';
    node->outputs.push_back(labels);
    graph.outputs.push_back({labels});
    graph.body.results.push_back(labels);
  }
}

Error selectOutputs(Graph &graph, ArrayRef<std::string> names) {
  Block &body = graph.body;
  llvm::StringMap<Node *> producers = producersIn(body);
  std::vector<Port> ports;
  llvm::StringSet<> needed;
  for (const std::string &name : names) {
    if (!producers.contains(name))
      return makeError(ErrorKind::Usage, "has no tensor \"{}\"; its outputs are \"{}\"", name,
                       fmt::join(body.results, "\", \""));
    if (!needed.insert(name).second)
      return makeError(ErrorKind::Usage, "the output \"{}\" is asked for twice", name);
    auto declared =
        llvm::find_if(graph.outputs, [&](const Port &port) { return port.name == name; });
    ports.push_back(declared == graph.outputs.end() ? Port{name} : *declared);
  }
  graph.outputs = std::move(ports);
  body.results = names;

  for (auto pending = llvm::to_vector_of<StringRef>(names); !pending.empty();)
    if (const Node *node = producers.lookup(pending.pop_back_val()))
      for (StringRef name : namesUsedBy(*node))
        if (needed.insert(name).second)
          pending.push_back(name);

  auto isUnneeded = [&](StringRef name) { return !needed.contains(name); };
  auto hasUnneededName = [&](const auto &named) { return isUnneeded(named.name); };
  std::erase_if(body.nodes,
                [&](const Node &node) { return llvm::all_of(node.outputs, isUnneeded); });
  std::erase_if(body.parameters, isUnneeded);
  std::erase_if(body.initializers, hasUnneededName);
  std::erase_if(graph.inputs, hasUnneededName);
  std::erase_if(graph.optionalInputs, hasUnneededName);
  std::erase_if(graph.refusals, [&](const Refusal &refusal) {
    return !refusal.tensor.empty() && isUnneeded(refusal.tensor);
  });
  return Error::success();
}

} // namespace tw::onnx
