// What a model must satisfy as a whole before it is imported.

#include "ir/onnx/Operator.h"

#include <queue>

namespace tw::onnx {

const Attribute *Node::find(StringRef attribute) const {
  auto found =
      llvm::find_if(attributes, [&](const Attribute &one) { return one.name == attribute; });
  return found == attributes.end() ? nullptr : &*found;
}

std::string Node::describe() const {
  return fmt::format("node \"{}\" ({}, opset {})", name, op, opset);
}

Error prefixed(StringRef prefix, Error error) {
  CompileError cause = takeError(std::move(error));
  return makeError(cause.kind, "{}: {}", prefix, cause.text);
}

static Error checkSupport(const Graph &graph) {
  SmallVector<std::string> lines;
  for (const std::string &refusal : graph.refusals)
    lines.push_back(fmt::format("{}: {}", graph.name, refusal));
  for (const Node &node : graph.nodes)
    if (std::optional<std::string> problem = findProblem(node))
      lines.push_back(fmt::format("{}: {} {}", graph.name, node.describe(), *problem));
  return lines.empty() ? Error::success() : invalid("{}", fmt::join(lines, "\n"));
}

/// The node that defines each name, or nothing for an input or an initializer.
using Producers = llvm::StringMap<std::optional<size_t>>;

static Expected<Producers> findProducers(const Graph &graph) {
  Producers producers;
  auto define = [&](StringRef name, std::optional<size_t> node) -> Error {
    if (producers.try_emplace(name, node).second)
      return Error::success();
    return invalid("\"{}\" is defined twice", name);
  };
  for (const Port &input : graph.inputs)
    TW_TRY(define(input.name, std::nullopt));
  for (const StoredTensor &initializer : graph.initializers)
    TW_TRY(define(initializer.name, std::nullopt));
  if (producers.contains(""))
    return invalid("an input or an initializer has no name");
  for (auto [number, node] : llvm::enumerate(graph.nodes))
    for (const std::string &output : node.outputs)
      if (!output.empty())
        TW_TRY(define(output, number));
  return producers;
}

static Error checkUses(const Graph &graph, const Producers &producers) {
  for (const Node &node : graph.nodes)
    for (const std::string &input : node.inputs)
      if (!input.empty() && !producers.contains(input))
        return invalid("{} uses \"{}\", which nothing defines", node.describe(), input);
  if (graph.outputs.empty())
    return invalid("the graph has no outputs");
  llvm::StringSet<> seen;
  for (const Port &output : graph.outputs) {
    if (!producers.contains(output.name))
      return invalid("nothing defines the output \"{}\"", output.name);
    if (!seen.insert(output.name).second)
      return invalid("the output \"{}\" is listed twice", output.name);
  }
  return Error::success();
}

/// `waiting` counts the inputs of each node that a sort could not supply.
static const Node &nodeOnCycle(const Graph &graph, const Producers &producers,
                               ArrayRef<size_t> waiting) {
  std::vector<bool> visited(graph.nodes.size());
  size_t current = llvm::find_if(waiting, [](size_t count) { return count > 0; }) - waiting.begin();
  while (!visited[current]) {
    visited[current] = true;
    for (const std::string &input : graph.nodes[current].inputs)
      if (std::optional<size_t> producer = producers.lookup(input);
          producer && waiting[*producer] > 0)
        current = *producer;
  }
  return graph.nodes[current];
}

/// Puts each node after those that it uses, and otherwise keeps the file's order.
static Error sortNodes(Graph &graph) {
  Producers producers = TW_TRY(findProducers(graph));
  TW_TRY(checkUses(graph, producers));

  std::vector<SmallVector<size_t, 2>> users(graph.nodes.size());
  std::vector<size_t> waiting(graph.nodes.size());
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (auto [number, node] : llvm::enumerate(graph.nodes)) {
    for (const std::string &input : node.inputs)
      if (std::optional<size_t> producer = producers.lookup(input)) {
        users[*producer].push_back(number);
        ++waiting[number];
      }
    if (waiting[number] == 0)
      ready.push(number);
  }

  std::vector<Node> sorted;
  while (!ready.empty()) {
    size_t number = ready.top();
    ready.pop();
    sorted.push_back(std::move(graph.nodes[number]));
    for (size_t user : users[number])
      if (--waiting[user] == 0)
        ready.push(user);
  }
  if (sorted.size() < graph.nodes.size())
    return invalid("{} depends on its own output, through a cycle",
                   nodeOnCycle(graph, producers, waiting).describe());
  graph.nodes = std::move(sorted);
  return Error::success();
}

static Expected<std::shared_ptr<const Graph>>
readGraph(StringRef bytes, const std::shared_ptr<MappedFile> &file, StringRef name) {
  Expected<Graph> graph = parseModel(bytes, file);
  if (!graph)
    return prefixed(name, graph.takeError());
  graph->name = name;
  TW_TRY(checkSupport(*graph));
  if (Error error = sortNodes(*graph))
    return prefixed(name, std::move(error));
  return std::make_shared<const Graph>(std::move(*graph));
}

Expected<Model> Model::read(const std::shared_ptr<MappedFile> &file, StringRef name) {
  return Model(TW_TRY(readGraph(file->contents(), file, name.empty() ? file->path() : name)));
}

Expected<Model> Model::read(StringRef bytes, StringRef name) {
  return Model(TW_TRY(readGraph(bytes, nullptr, name)));
}

ArrayRef<Port> Model::inputs() const { return contents->inputs; }
ArrayRef<Port> Model::outputs() const { return contents->outputs; }

Error Model::detach() {
  for (const StoredTensor &initializer : contents->initializers)
    TW_TRY(initializer.blob->detach());
  for (const Node &node : contents->nodes)
    for (const Attribute &attribute : node.attributes)
      if (attribute.tensor.blob)
        TW_TRY(attribute.tensor.blob->detach());
  return Error::success();
}

} // namespace tw::onnx
