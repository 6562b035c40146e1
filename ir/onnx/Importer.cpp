// Imports the nodes in order. One that needs to know more is passed over, with all that follows
// from it, so that the caller learns of as many needs as possible at once.

#include "ir/onnx/Importer.h"

#include "ir/onnx/Operator.h"
#include "ir/onnx/Signature.h"

namespace tw::onnx {
namespace {

class Importer {
public:
  Importer(Context &context, const Graph &model, ArrayRef<Input> inputs)
      : model(model), inputs(inputs), graph(context.get()) {
    for (const StoredTensor &initializer : model.initializers)
      initializers[initializer.name] = &initializer;
  }

  Expected<Imported> run() {
    for (const Input &input : inputs)
      if (Error error = importInput(input))
        return prefixed(fmt::format("input \"{}\"", input.name), std::move(error));
    for (const Node &node : model.nodes)
      if (Error error = llvm::handleErrors(importNode(node),
                                           [&](const UnknownValue &need) { return note(need); }))
        return prefixed(node.describe(), std::move(error));

    Imported result;
    for (const Input &input : inputs) {
      if (neededValues.contains(input.name))
        result.neededValues.push_back(input.name.str());
      if (neededShapes.contains(input.name))
        result.neededShapes.push_back(input.name.str());
    }
    if (neededValues.empty() && neededShapes.empty())
      result.module = TW_TRY(finish());
    return result;
  }

private:
  Error importInput(const Input &input) {
    if (!input.shape) {
      neededShapes.insert(input.name);
      return Error::success();
    }
    graph.setNode(input.name);
    if (input.isInSignature) {
      values[input.name] = TW_TRY(graph.input(input.name, input.dtype, *input.shape));
      arguments.push_back(&input);
    }
    if (input.value)
      values[input.name] = TW_TRY(graph.constant(*input.value));
    return Error::success();
  }

  /// Null if the value follows from a node that was passed over.
  Expected<Value> lookup(StringRef name) {
    Value &value = values[name];
    if (const StoredTensor *initializer = value ? nullptr : initializers.lookup(name))
      value = TW_TRY(importTensor(graph, *initializer));
    return value;
  }

  Error importNode(const Node &node) {
    graph.setNode(node.name);
    Call call{graph, node};
    for (const std::string &name : node.inputs) {
      call.inputs.push_back(TW_TRY(lookup(name)));
      if (!call.inputs.back() && !name.empty())
        return Error::success();
    }
    Results results = TW_TRY(findOperator(node)->import(call));
    for (auto [name, value] : llvm::zip_first(node.outputs, results))
      if (!name.empty())
        values[name] = value;
    return Error::success();
  }

  Error note(const UnknownValue &need) {
    for (unsigned argument : need.inputs)
      neededValues.insert(arguments[argument]->name);
    if (need.inputs.empty())
      for (const Input *input : arguments)
        if (input->shape && !llvm::all_of(*input->shape, std::mem_fn(&Expr::asConstant)))
          neededShapes.insert(input->name);
    if (neededValues.empty() && neededShapes.empty())
      return makeError(ErrorKind::Internal, "{}, though all are known", need.message());
    return Error::success();
  }

  Expected<mlir::OwningOpRef<ModuleOp>> finish() {
    SmallVector<StringRef> names;
    SmallVector<Value> outputs;
    for (const Port &output : model.outputs) {
      graph.setNode(output.name);
      Value value = TW_TRY(lookup(output.name));
      if (output.dtype && output.dtype != dtypeOf(value))
        return invalid("output \"{}\" is declared as {}, but is {}", output.name,
                       nameOf(*output.dtype), nameOf(dtypeOf(value)));
      names.push_back(output.name);
      outputs.push_back(value);
    }
    return graph.finish(names, outputs);
  }

  const Graph &model;
  ArrayRef<Input> inputs;
  GraphBuilder graph;
  /// The inputs that the graph takes, by position.
  SmallVector<const Input *> arguments;
  llvm::StringMap<const StoredTensor *> initializers;
  llvm::StringMap<Value> values;
  llvm::StringSet<> neededValues, neededShapes;
};

} // namespace

Expected<Imported> import(Context &context, const Model &model, const ImportOptions &options) {
  SmallVector<Input> inputs = TW_TRY(applyOptions(model.inputs(), options));
  Expected<Imported> result = Importer(context, model.graph(), inputs).run();
  if (!result)
    return prefixed(model.graph().name, result.takeError());
  return result;
}

} // namespace tw::onnx
