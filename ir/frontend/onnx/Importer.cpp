// Imports the nodes in order. One that needs to know more is passed over, with all that follows
// from it, so that the caller learns of as many needs as possible at once.

#include "ir/frontend/onnx/Importer.h"

#include "ir/frontend/onnx/Encodings.h"
#include "ir/frontend/onnx/ImportInputs.h"
#include "ir/frontend/onnx/ImportInto.h"
#include "ir/frontend/onnx/ImportState.h"
#include "ir/frontend/onnx/Operator.h"
#include "ir/support/CancellationPoint.h"

namespace tw::onnx {
namespace {

/// The names of one block.
struct Scope {
  /// `outer` is null unless the block is a subgraph.
  Scope(const Block &block, Scope *outer) : outer(outer) {
    for (const std::string &parameter : block.parameters)
      values[parameter] = Value();
    for (const StoredTensor &initializer : block.initializers) {
      initializers[initializer.name] = &initializer;
      encodings[initializer.name] = initializer.type().encoding;
    }
  }

  /// Null unless `name`, which must be defined, holds codes.
  const Encoding *encodingOf(StringRef name) const {
    return values.contains(name) || initializers.contains(name) ? encodings.lookup(name)
                                                                : outer->encodingOf(name);
  }

  Scope *outer;
  /// A value is null if it follows from a node that was passed over.
  llvm::StringMap<Value> values;
  /// Each is imported when it is first used.
  llvm::StringMap<const StoredTensor *> initializers;
  llvm::StringMap<const Encoding *> encodings;
};

class Importer {
public:
  Importer(GraphBuilder &graph, const Graph &model, ArrayRef<Input> inputs)
      : model(model), inputs(inputs), graph(graph), main(model.body, nullptr), state(graph) {
    for (const Port &port : model.inputs)
      main.encodings[port.name] = model.encodings.lookup(port.name);
  }

  Expected<Imported> run() {
    for (const Input &input : inputs)
      TW_TRY(prefixed(fmt::format("input \"{}\"", input.name), importInput(input)));
    Results outputs = TW_TRY(importMain());

    Imported result{.neededBy = neededBy, .droppedBranches = state.droppedBranches};
    for (const Input &input : inputs) {
      if (neededValues.contains(input.name))
        result.neededValues.push_back(input.name.str());
      if (neededShapes.contains(input.name))
        result.neededShapes.push_back(input.name.str());
    }
    if (neededValues.empty() && neededShapes.empty())
      result.module = TW_TRY(finish(outputs));
    return result;
  }

  /// For a graph whose inputs are not the model's.
  Expected<SmallVector<Value>> runOn(const llvm::StringMap<Value> &given) {
    isGuest = true;
    for (const Port &port : model.inputs) {
      if (!given.contains(port.name))
        return makeError(ErrorKind::Usage, "needs a value for input \"{}\"", port.name);
      TW_TRY(bind(port, given.lookup(port.name)));
    }
    for (const auto &[name, value] : given) {
      if (main.values.lookup(name))
        continue;
      const StoredTensor *stored = main.initializers.lookup(name);
      if (!stored)
        return makeError(ErrorKind::Usage, "has no input or weight \"{}\"", name);
      TW_TRY(bind(
          {stored->name, stored->type().dtype, Shape(stored->shape.begin(), stored->shape.end())},
          value));
    }
    return llvm::to_vector_of<Value>(TW_TRY(importMain()));
  }

private:
  /// The model's names for dimensions mean nothing in another graph, so any size fits them.
  Error bind(const Port &port, Value value) {
    Shape declared = port.shape.value_or(Shape(shapeOf(value)));
    auto fits = [&](const Expr &wanted, const Expr &size) {
      return !wanted.asConstant() || graph.assume().equal(wanted, size);
    };
    if (port.dtype != dtypeOf(value) || !llvm::all_of_zip(declared, shapeOf(value), fits))
      return invalid("\"{}\" must be {}{}, not {}", port.name,
                     nameOf(port.dtype.value_or(dtypeOf(value))), toString(declared),
                     typeOf(value).str());
    main.values[port.name] = value;
    return Error::success();
  }

  Error importInput(const Input &input) {
    if (!input.shape) {
      // This hides the initializer of an optional input.
      main.values[input.name] = Value();
      neededShapes.insert(input.name);
      neededBy = "its declaration, which has no rank";
      return Error::success();
    }
    graph.setNode(input.name);
    if (input.isInSignature) {
      main.values[input.name] = TW_TRY(graph.input(input.name, input.dtype, *input.shape));
      arguments.push_back(&input);
    }
    if (input.value)
      main.values[input.name] = TW_TRY(graph.constant(*input.value));
    return Error::success();
  }

  /// `name` must be defined.
  Expected<Value> lookup(StringRef name, Scope &scope) {
    // An initializer that a branch or a loop has imported is imported again after that body.
    if (auto found = scope.values.find(name);
        found != scope.values.end() && (!found->second || graph.isInReach(found->second))) {
      if (&scope == &main)
        readNames.insert(name);
      // If no node was passed over, then this is a classifier's label that has no tensor.
      if (!found->second && neededValues.empty() && neededShapes.empty())
        return invalid("\"{}\" holds text, which is not supported", name);
      return found->second;
    }
    if (const StoredTensor *initializer = scope.initializers.lookup(name))
      return scope.values[name] = TW_TRY(importTensor(graph, *initializer));
    return lookup(name, *scope.outer);
  }

  Expected<Results> importMain() {
    Results outputs = TW_TRY(importBlock(model.body, main));
    for (auto [name, value] : llvm::zip_equal(model.body.results, outputs))
      if (state.isContainer(value))
        return invalid("output \"{}\" is {}, and a model's outputs must be tensors", name,
                       state.describe(value));
    return outputs;
  }

  Expected<Results> importBlock(const Block &block, Scope &scope) {
    for (const Node &node : block.nodes)
      if (Error error = llvm::handleErrors(
              importNode(node, scope), [&](const UnknownValue &need) { return note(need, node); }))
        return prefixed(node.describe(), std::move(error));
    Results results(ArrayRef<Value>{});
    for (const std::string &name : block.results) {
      graph.setNode(name);
      results.push_back(TW_TRY(lookup(name, scope)));
      results.encodings.push_back(scope.encodingOf(name));
    }
    return results;
  }

  Error importNode(const Node &node, Scope &scope) {
    TW_TRY(checkNotCancelled());
    graph.setNode(node.name);
    for (const std::string &name : node.outputs)
      scope.values[name] = Value();
    auto importSubgraph = [&](const Block &block, ArrayRef<Value> given) {
      choseBranch |= node.blocks.size() > 1;
      return importWith(block, given, {}, &scope);
    };
    Call call{graph, node, {}, importSubgraph, {}, &state};
    for (const std::string &name : node.inputs) {
      call.inputs.push_back(name.empty() ? Value() : TW_TRY(lookup(name, scope)));
      if (!call.inputs.back() && !name.empty())
        return Error::success();
      call.encodings.push_back(name.empty() ? nullptr : scope.encodingOf(name));
    }
    Results results =
        TW_TRY(node.isCall ? importWith(node.blocks.front(), call.inputs, call.encodings, nullptr)
                           : importOperator(call));
    graph.setNode(node.name);
    for (auto [name, value] : llvm::zip_first(node.outputs, results))
      scope.values[name] = value ? TW_TRY(graph.withShortSizes(value)) : value;
    for (auto [name, encoding] : llvm::zip(node.outputs, results.encodings))
      scope.encodings[name] = encoding;
    return Error::success();
  }

  Expected<Results> importWith(const Block &body, ArrayRef<Value> given,
                               ArrayRef<const Encoding *> encodings, Scope *outer) {
    Scope scope(body, outer);
    for (auto [value, name] : llvm::zip_first(given, body.parameters))
      scope.values[name] = value;
    for (auto [encoding, name] : llvm::zip_first(encodings, body.parameters))
      scope.encodings[name] = encoding;
    return importBlock(body, scope);
  }

  Error note(const UnknownValue &need, const Node &node) {
    SmallVector<unsigned> sources = TW_TRY(graph.inputsBehind(need));
    if (isGuest || (state.isTentative && sources.empty()))
      return invalid("needs {} for what decides a rank or an axis",
                     sources.empty() ? "fixed sizes"
                                     : "a constant, not an input or a given weight,");
    if (neededBy.empty())
      neededBy = node.describe();
    for (unsigned argument : sources)
      neededValues.insert(arguments[argument]->name);
    if (sources.empty())
      for (const Input *input : arguments)
        if (input->shape && !llvm::all_of(*input->shape, std::mem_fn(&Expr::asConstant)))
          neededShapes.insert(input->name);
    if (neededValues.empty() && neededShapes.empty())
      return makeError(ErrorKind::Internal, "{}, though all are known", need.message());
    return Error::success();
  }

  /// Callers pass placeholders for what only the other branch reads, such as an empty cache to a
  /// merged decoder. So the dimensions of such an input get names of their own.
  void releaseUnreadInputs() {
    llvm::StringSet<> taken;
    for (const Input *input : arguments)
      for (const Expr &dim : shapeOf(main.values[input->name]))
        taken.insert(dim.asSymbol().value_or(""));
    for (const Input *input : arguments) {
      if (readNames.contains(input->name))
        continue;
      Value argument = main.values[input->name];
      Shape shape(shapeOf(argument));
      for (auto [axis, dim] : llvm::enumerate(shape))
        if (dim.asSymbol())
          dim = nameDimension(input->name, axis, taken);
      argument.setType(typeOf(argument).withShape(shape));
    }
  }

  Expected<mlir::OwningOpRef<ModuleOp>> finish(ArrayRef<Value> outputs) {
    SmallVector<StringRef> names;
    for (auto [output, value] : llvm::zip_equal(model.outputs, outputs)) {
      ElementType actual{dtypeOf(value), main.encodingOf(output.name)};
      ElementType declared =
          output.dtype ? ElementType{*output.dtype, model.encodings.lookup(output.name)} : actual;
      if (declared != actual)
        return invalid("output \"{}\" is declared as {}, but is {}", output.name, declared.name(),
                       actual.name());
      names.push_back(output.name);
    }
    if (choseBranch)
      releaseUnreadInputs();
    return graph.finish(names, outputs);
  }

  const Graph &model;
  ArrayRef<Input> inputs;
  GraphBuilder &graph;
  /// The inputs that the graph takes, by position.
  SmallVector<const Input *> arguments;
  Scope main;
  ImportState state;
  llvm::StringSet<> neededValues, neededShapes;
  std::string neededBy;
  /// The names of `main` that an imported node or an output has used.
  llvm::StringSet<> readNames;
  bool choseBranch = false;
  /// The graph is the caller's, and cannot be built again once more is known.
  bool isGuest = false;
};

} // namespace

Expected<Imported> import(Context &context, const Model &model, const ImportOptions &options) {
  SmallVector<Input> inputs = TW_TRY(applyOptions(model, options));
  auto attempt = [&](bool namesLongSizes) {
    GraphBuilder graph(context.get());
    if (!options.guessesSizes)
      graph.assume().stopGuessing();
    if (namesLongSizes)
      graph.nameAllLongSizes();
    return Importer(graph, model.graph(), inputs).run();
  };
  Expected<Imported> result = attempt(/*namesLongSizes=*/false);
  if (result && (!result->neededShapes.empty() || result->droppedBranches > 0))
    if (auto named = llvm::expectedToOptional(attempt(/*namesLongSizes=*/true));
        named && named->neededShapes.empty() &&
        (!result->neededShapes.empty() || named->droppedBranches < result->droppedBranches))
      return std::move(*named);
  if (!result)
    return prefixed(model.graph().name, result.takeError());
  return result;
}

Expected<SmallVector<Value>> importInto(GraphBuilder &graph, const Model &model,
                                        const llvm::StringMap<Value> &given) {
  Expected<SmallVector<Value>> outputs = Importer(graph, model.graph(), {}).runOn(given);
  if (!outputs)
    return prefixed(model.graph().name, outputs.takeError());
  return outputs;
}

} // namespace tw::onnx
