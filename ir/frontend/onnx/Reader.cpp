// The messages of onnx.proto into a `Graph`.

#include "ir/frontend/onnx/Declarations.h"
#include "ir/frontend/onnx/Domains.h"
#include "ir/frontend/onnx/Encodings.h"
#include "ir/frontend/onnx/Message.h"
#include "ir/frontend/onnx/OtherFormats.h"
#include "ir/frontend/onnx/TensorReader.h"

#include "llvm/Support/SaveAndRestore.h"

namespace tw::onnx {
namespace {

enum class ModelField : uint8_t { IrVersion = 1, Graph = 7, OpsetImport = 8, Functions = 25 };
enum class FunctionField : uint8_t {
  Name = 1,
  Input = 4,
  Output = 5,
  Node = 7,
  OpsetImport = 9,
  Domain = 10,
  Default = 11,
  Overload = 13
};
enum class OpsetField : uint8_t { Domain = 1, Version = 2 };
enum class GraphField : uint8_t { Node = 1, Initializer = 5, Input = 11, Output = 12, Sparse = 15 };
enum class NodeField : uint8_t {
  Input = 1,
  Output = 2,
  Name = 3,
  OpType = 4,
  Attribute = 5,
  Domain = 7,
  Overload = 8
};
enum class AttributeField : uint8_t {
  Name = 1,
  F = 2,
  I = 3,
  S = 4,
  T = 5,
  G = 6,
  Floats = 7,
  Ints = 8,
  Strings = 9,
  Type = 20,
  Reference = 21
};

StringRef canonicalDomain(StringRef domain) { return domain == "ai.onnx" ? "" : domain; }

std::string qualified(StringRef domain, StringRef name) {
  return domain.empty() ? name.str() : fmt::format("{}.{}", domain, name);
}

struct Ports {
  std::vector<Declaration> inputs, outputs;
  /// The inputs that have an initializer, which are not among `inputs`.
  std::vector<Declaration> initialized;
};

/// The largest exported models have some ten thousand.
constexpr int64_t maxNodes = 1 << 20;

/// Before this version of the format, every initializer had to be listed as an input, so such an
/// entry does not offer it to the caller.
constexpr int64_t firstIrWithOptionalInputs = 4;

class Reader {
public:
  explicit Reader(const std::shared_ptr<InputFile> &file) : tensors(file) {}

  Graph readModel(StringRef bytes) {
    if (std::optional<std::string> format = describeOtherFormat(bytes))
      throw ReadFailure("this is {}", *format);
    std::optional<StringRef> body;
    std::vector<StringRef> functions;
    for (Message<ModelField> message(bytes, "ModelProto"); message.next();) {
      if (message.field() == ModelField::Graph)
        body = message.bytes();
      else if (message.field() == ModelField::IrVersion)
        irVersion = message.integer();
      else if (message.field() == ModelField::OpsetImport)
        readOpset(message.bytes(), opsets);
      else if (message.field() == ModelField::Functions)
        functions.push_back(message.bytes());
    }
    if (!body)
      throw ReadFailure("not a valid ONNX file: it holds no graph");
    readMainGraph(*body);
    for (StringRef function : functions)
      readFunction(function);
    nameDimensions(graph);
    return std::move(graph);
  }

private:
  /// Of two imports of one domain, the highest counts.
  static void readOpset(StringRef bytes, llvm::StringMap<int64_t> &imports) {
    StringRef domain;
    int64_t version = 0;
    for (Message<OpsetField> message(bytes, "OperatorSetIdProto"); message.next();) {
      if (message.field() == OpsetField::Domain)
        domain = message.bytes();
      else if (message.field() == OpsetField::Version)
        version = message.integer();
    }
    int64_t &highest = imports.try_emplace(canonicalDomain(domain), version).first->second;
    highest = std::max(highest, version);
  }

  void readMainGraph(StringRef bytes) {
    Ports ports;
    graph.body = readGraph(bytes, ports);
    // Callers know outputs by name, so one that is listed twice is one output.
    llvm::StringSet<> listed;
    graph.body.results.clear();
    for (const Declaration &output : ports.outputs) {
      if (!listed.insert(output.name).second)
        continue;
      graph.outputs.push_back(toPort(output, "output"));
      graph.body.results.push_back(output.name);
    }
    for (const Declaration &input : ports.inputs) {
      if (input.isTensor && input.elementType == 0)
        throw ReadFailure("input \"{}\" declares no element type", input.name);
      graph.inputs.push_back(toPort(input, "input"));
    }
    if (irVersion >= firstIrWithOptionalInputs)
      for (const Declaration &input : ports.initialized)
        if (std::optional<ElementType> type = elementTypeNumbered(input.elementType))
          graph.optionalInputs.push_back({input.name, type->dtype, input.shape});
  }

  /// An input that has an initializer is no parameter of the block.
  Block readGraph(StringRef bytes, Ports &ports) {
    llvm::SaveAndRestore deeper(depth, depth + 1);
    if (depth > maxNesting)
      throw ReadFailure("more than {} graphs lie within each other", maxNesting);
    Block block;
    for (Message<GraphField> message(bytes, "GraphProto"); message.next();) {
      switch (message.field()) {
      case GraphField::Node:
        block.nodes.push_back(readNode(message.bytes()));
        break;
      case GraphField::Initializer:
        block.initializers.push_back(tensors.read(message.bytes()));
        break;
      case GraphField::Input:
        ports.inputs.push_back(readDeclaration(message.bytes()));
        break;
      case GraphField::Output:
        ports.outputs.push_back(readDeclaration(message.bytes()));
        block.results.push_back(ports.outputs.back().name);
        break;
      case GraphField::Sparse:
        graph.refusals.push_back({"initializer", "", "is sparse, which is not supported"});
        break;
      }
    }

    llvm::StringMap<const StoredTensor *> initialized;
    for (const StoredTensor &tensor : block.initializers) {
      if (tensor.name.empty())
        throw ReadFailure("an initializer has no name");
      initialized[tensor.name] = &tensor;
      if (!tensor.blob)
        refuseType("initializer", tensor.name, tensor.elementType);
    }
    for (Declaration &input : ports.inputs) {
      if (const StoredTensor *stored = initialized.lookup(input.name)) {
        input.elementType = stored->elementType;
        ports.initialized.push_back(input);
      }
    }
    std::erase_if(ports.inputs,
                  [&](const Declaration &one) { return initialized.contains(one.name); });
    for (const Declaration &input : ports.inputs)
      block.parameters.push_back(input.name);
    return block;
  }

  void readFunction(StringRef bytes) {
    llvm::StringMap<int64_t> imports;
    Function function;
    StringRef domain;
    StringRef name;
    StringRef overload;
    std::vector<StringRef> nodes;     // Their opsets come after them.
    std::vector<Block> defaultGraphs; // A call that needs one is refused.
    for (Message<FunctionField> message(bytes, "FunctionProto"); message.next();) {
      switch (message.field()) {
      case FunctionField::Name:
        name = message.bytes();
        break;
      case FunctionField::Domain:
        domain = canonicalDomain(message.bytes());
        break;
      case FunctionField::Overload:
        overload = message.bytes();
        break;
      case FunctionField::Input:
        function.body.parameters.push_back(message.text());
        break;
      case FunctionField::Output:
        function.body.results.push_back(message.text());
        break;
      case FunctionField::Node:
        nodes.push_back(message.bytes());
        break;
      case FunctionField::OpsetImport:
        readOpset(message.bytes(), imports);
        break;
      case FunctionField::Default:
        function.defaults.push_back(readAttribute(message.bytes(), defaultGraphs));
        break;
      }
    }
    llvm::SaveAndRestore modelsOpsets(opsets);
    for (const auto &[imported, version] : imports)
      opsets[imported] = version;
    for (StringRef node : nodes)
      function.body.nodes.push_back(readNode(node));
    std::string op = qualified(domain, name);
    if (!graph.functions.try_emplace({op, overload.str()}, std::move(function)).second)
      throw ReadFailure("the function {} is defined twice", op);
  }

  Port toPort(const Declaration &declaration, StringRef role) {
    std::optional<ElementType> type = elementTypeNumbered(declaration.elementType);
    // The C API would cut the name there.
    if (StringRef(declaration.name).contains('\0'))
      throw ReadFailure("the name of {} {:?} holds a NUL character", role, declaration.name);
    if (!declaration.isTensor)
      graph.refusals.push_back(
          {role, declaration.name,
           "is not a dense tensor, and only those are supported as inputs and outputs"});
    else if (!type && declaration.elementType != 0)
      refuseType(role, declaration.name, declaration.elementType);
    if (type && type->encoding)
      graph.encodings.try_emplace(declaration.name, type->encoding);
    return {declaration.name, type ? std::optional(type->dtype) : std::nullopt, declaration.shape};
  }

  void refuseType(StringRef role, StringRef name, int64_t elementType) {
    graph.refusals.push_back(
        {role, name.str(),
         fmt::format("has the type {}, which is not supported", elementTypeName(elementType))});
  }

  Node readNode(StringRef bytes) {
    if (++nodeCount > maxNodes)
      throw ReadFailure("the model has more than {} nodes", maxNodes);
    Node node;
    StringRef domain;
    for (Message<NodeField> message(bytes, "NodeProto"); message.next();) {
      switch (message.field()) {
      case NodeField::Input:
        node.inputs.push_back(message.text());
        break;
      case NodeField::Output:
        node.outputs.push_back(message.text());
        break;
      case NodeField::Name:
        node.name = message.text();
        break;
      case NodeField::OpType:
        node.op = message.text();
        break;
      case NodeField::Attribute:
        node.attributes.push_back(readAttribute(message.bytes(), node.blocks));
        break;
      case NodeField::Overload:
        node.overload = message.text();
        break;
      case NodeField::Domain:
        domain = canonicalDomain(message.bytes());
        break;
      }
    }
    if (node.name.empty())
      node.name = node.outputs.empty() ? node.op : node.op + "_" + node.outputs.front();
    node.op = qualified(domain, node.op);
    // ONNX Runtime takes the newest opset of a domain that the file does not import.
    node.opset = opsets.contains(domain) ? opsets.lookup(domain) : lastOpsetOf(node.op);
    if (domain.empty() && !opsets.contains(domain))
      throw ReadFailure("not a valid ONNX file: it declares no opset for the standard operators");
    return node;
  }

  /// A subgraph goes to `blocks`.
  Attribute readAttribute(StringRef bytes, std::vector<Block> &blocks) {
    Attribute attribute;
    StringRef subgraph;
    for (Message<AttributeField> message(bytes, "AttributeProto"); message.next();) {
      switch (message.field()) {
      case AttributeField::Name:
        attribute.name = message.text();
        break;
      case AttributeField::F:
        attribute.real = message.real();
        break;
      case AttributeField::I:
        attribute.integer = message.integer();
        break;
      case AttributeField::S:
        attribute.text = message.text();
        break;
      case AttributeField::T:
        attribute.tensor = tensors.read(message.bytes());
        break;
      case AttributeField::G:
        subgraph = message.bytes();
        break;
      case AttributeField::Reference:
        attribute.reference = message.text();
        break;
      case AttributeField::Floats:
        message.appendReals(attribute.reals);
        break;
      case AttributeField::Ints:
        message.appendIntegers(attribute.integers);
        break;
      case AttributeField::Strings:
        attribute.texts.push_back(message.text());
        break;
      case AttributeField::Type:
        attribute.kind =
            static_cast<Attribute::Kind>(std::clamp<int64_t>(message.integer(), 0, UINT8_MAX));
        break;
      }
    }
    if (attribute.kind == Attribute::Subgraph && attribute.reference.empty()) {
      Ports ports;
      blocks.push_back(readGraph(subgraph, ports));
      blocks.back().attribute = attribute.name;
    }
    return attribute;
  }

  TensorReader tensors;
  /// The version of each domain, in the graph or the function that is being read.
  llvm::StringMap<int64_t> opsets;
  int64_t irVersion = 0;
  int depth = 0;
  int64_t nodeCount = 0;
  Graph graph;
};

} // namespace

Expected<Graph> parseModel(StringRef bytes, const std::shared_ptr<InputFile> &file) {
  try {
    return Reader(file).readModel(bytes);
  } catch (const ReadFailure &failure) {
    return makeError(failure.kind, "{}", failure.text);
  } catch (const protozero::end_of_buffer_exception &) {
    return makeError(ErrorKind::Model, "not a valid ONNX file: it ends in the middle of a field, "
                                       "as a truncated file does");
  } catch (const protozero::exception &) {
    return makeError(ErrorKind::Model, "not a valid ONNX file: it is not a protocol buffer");
  } catch (const std::bad_alloc &) {
    return makeError(ErrorKind::System, "out of memory while reading the model");
  }
}

} // namespace tw::onnx
