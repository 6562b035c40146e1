// What a model must satisfy as a whole before it is imported.

#include "ir/frontend/onnx/Encodings.h"
#include "ir/frontend/onnx/GraphOutputs.h"
#include "ir/frontend/onnx/PackedPlanes.h"
#include "ir/frontend/onnx/Refusals.h"
#include "ir/support/InputFile.h"

namespace tw::onnx {

ElementType StoredTensor::type() const {
  return elementTypeNumbered(elementType).value_or(ElementType{DType::U8});
}

const Attribute *findAttribute(ArrayRef<Attribute> attributes, StringRef name) {
  const auto *found =
      llvm::find_if(attributes, [&](const Attribute &one) { return one.name == name; });
  return found == attributes.end() ? nullptr : found;
}

std::string Node::describe() const {
  return fmt::format("node \"{}\" ({}, opset {})", name, op, opset);
}

Error prefixed(StringRef prefix, Error error) {
  if (!error)
    return error;
  CompileError cause = takeError(std::move(error));
  return makeError(cause.kind, "{}: {}", prefix, cause.text);
}

static Error checkPorts(const Block &body) {
  if (llvm::is_contained(body.parameters, ""))
    return invalid("an input has no name");
  if (body.results.empty())
    return invalid("the graph has no outputs");
  return Error::success();
}

static Expected<std::shared_ptr<const Graph>> readGraph(StringRef bytes,
                                                        const std::shared_ptr<InputFile> &file,
                                                        StringRef name,
                                                        ArrayRef<std::string> outputs) {
  Graph graph;
  TW_TRY(prefixed(name, parseModel(bytes, file).moveInto(graph)));
  graph.name = name;
  unzipOutputs(graph);
  if (!outputs.empty())
    TW_TRY(prefixed(name, selectOutputs(graph, outputs)));
  TW_TRY(prefixed(name, expandCalls(graph.body, std::exchange(graph.functions, {}))));
  TW_TRY(checkSupport(graph));
  TW_TRY(prefixed(name, checkPorts(graph.body)));
  TW_TRY(prefixed(name, sortNodes(graph.body)));
  splitPackedWeights(graph);
  return std::make_shared<const Graph>(std::move(graph));
}

Expected<Model> Model::read(const std::shared_ptr<InputFile> &file, StringRef name,
                            ArrayRef<std::string> outputs) {
  return Model(
      TW_TRY(readGraph(file->contents(), file, name.empty() ? file->path() : name, outputs)));
}

Expected<Model> Model::read(StringRef bytes, StringRef name, ArrayRef<std::string> outputs) {
  return Model(TW_TRY(readGraph(bytes, nullptr, name, outputs)));
}

ArrayRef<Port> Model::inputs() const { return contents->inputs; }
ArrayRef<Port> Model::optionalInputs() const { return contents->optionalInputs; }
ArrayRef<Port> Model::outputs() const { return contents->outputs; }
const llvm::StringMap<std::string> &Model::placeholders() const { return contents->placeholders; }

static Error detachBlobs(const Block &block) {
  for (const StoredTensor &initializer : block.initializers)
    if (initializer.blob)
      TW_TRY(initializer.blob->detach());
  for (const Node &node : block.nodes) {
    for (const Attribute &attribute : node.attributes)
      if (attribute.tensor.blob)
        TW_TRY(attribute.tensor.blob->detach());
    for (const Block &inner : node.blocks)
      TW_TRY(detachBlobs(inner));
  }
  return Error::success();
}

Error Model::detach() { return detachBlobs(contents->body); }

} // namespace tw::onnx
