// The functions of tenweld/graph.h that make, read, print and compile a whole graph.

#include "tools/capi/Compile.h"
#include "tools/capi/GraphState.h"

#include <cstdlib>

using namespace tw;
using namespace tw::graph;

/// Fills the empty `graph` with the one in `source`, to which the caller can then add.
static Error adopt(tw_graph &graph, const Source &source) {
  mlir::OwningOpRef<ModuleOp> module = TW_TRY(source.load(graph.context, {}));
  if (!module->getOps<KernelOp>().empty())
    return misuse("the text holds kernels; a graph can be read only from before fusion");
  SmallVector<BlobRef> blobs;
  module->walk([&](WeightOp weight) { blobs.push_back(weight.getBlob()); });
  for (const BlobRef &blob : blobs)
    TW_TRY(blob->detach());

  auto addAll = [&](tw_graph::Ports &ports, mlir::ArrayAttr names, mlir::ValueRange values) {
    for (auto [name, value] : llvm::zip_equal(names.getAsValueRange<mlir::StringAttr>(), values))
      graph.addPort(ports, value, name.str().c_str());
  };
  GraphOp body = graphOf(*module);
  addAll(graph.inputs, body.getInputNames(), body.getBody().getArguments());
  addAll(graph.outputs, body.getOutput().getNames(), body.getOutput().getValues());
  graph.builder.adopt(std::move(module));
  return Error::success();
}

/// An empty graph unless there is a source to `open`.
static tw_error *create(jit::OpenSource open, tw_graph **result) {
  return jit::createObject(result, "graph", [&]() -> Expected<std::unique_ptr<tw_graph>> {
    auto graph = std::make_unique<tw_graph>();
    if (open)
      TW_TRY(adopt(*graph, TW_TRY(open())));
    return graph;
  });
}

tw_error *tw_graph_create(tw_graph **graph) { return create(nullptr, graph); }

tw_error *tw_graph_read_file(const char *path, tw_graph **graph) {
  return create([&] { return jit::openFile(path); }, graph);
}

tw_error *tw_graph_read_onnx(const void *bytes, size_t size, tw_graph **graph) {
  return create([&] { return jit::openOnnx(bytes, size); }, graph);
}

tw_error *tw_graph_read_text(const char *text, size_t size, tw_graph **graph) {
  auto open = [&]() -> Expected<Source> {
    if (!text && size > 0)
      return misuse("the text is null");
    return Source::fromModules(
        [=](Context &context) { return context.parse({text, size}, "text"); });
  };
  return create(open, graph);
}

void tw_graph_free(tw_graph *graph) { delete graph; }

tw_error *tw_graph_print(tw_graph *graph, char **text) {
  return produce("print", {.graph = graph}, text, "text", [&](tw_graph &) -> Expected<char *> {
    if (char *copy = ::strdup(printModule(*TW_TRY(graph->snapshot())).c_str()))
      return copy;
    return makeError(ErrorKind::System, "out of memory");
  });
}

void tw_text_free(char *text) { std::free(text); }

tw_error *tw_compile_graph(tw_graph *graph, const tw_compile_options *options, tw_model **model) {
  // The compilation works in the graph's context, and packs the graph's weights.
  auto lock = graph ? std::unique_lock(graph->mutex) : std::unique_lock<std::mutex>();
  auto open = [&]() -> Expected<Source> {
    if (!graph)
      return misuse("the graph is null");
    if (graph->outputs.empty())
      return misuse("the graph has no output");
    return Source::fromModules([=](Context &) { return graph->snapshot(); });
  };
  return jit::compileSource(open, options, model);
}

tw_error *tw_graph_set_label(tw_graph *graph, const char *label) {
  return guarded("set_label", {.graph = graph}, [&](tw_graph &) {
    graph->label = label ? label : "";
    return Error::success();
  });
}
