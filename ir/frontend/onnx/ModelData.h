// An ONNX model as plain data. Only its blobs point into the file.

#pragma once

#include "ir/frontend/onnx/Importer.h"

#include <map>
#include <vector>

namespace tw::onnx {

struct ElementType;
struct Encoding;

/// An initializer, or the value of an attribute.
struct StoredTensor {
  /// The element type must be supported.
  ElementType type() const;

  std::string name;
  /// ONNX's number for the element type.
  int64_t elementType = 0;
  SmallVector<int64_t, 4> shape;
  /// As many bytes as the shape needs. Null if the element type is not supported.
  BlobRef blob;
};

struct Attribute {
  /// The numbers are those of `AttributeProto.AttributeType`.
  enum Kind : uint8_t {
    Other = 0,
    Float = 1,
    Int = 2,
    String = 3,
    Tensor = 4,
    Subgraph = 5,
    Floats = 6,
    Ints = 7,
    Strings = 8,
    Type = 13
  };

  std::string name;
  Kind kind = Other;
  float real = 0;
  int64_t integer = 0;
  std::string text;
  StoredTensor tensor;
  std::vector<float> reals;
  std::vector<int64_t> integers;
  std::vector<std::string> texts;
  /// In a function's body, the call's attribute that gives the value. Otherwise empty.
  std::string reference;
};

/// Null if there is none.
const Attribute *findAttribute(ArrayRef<Attribute> attributes, StringRef name);

struct Node;

/// Nodes with names of their own: the main graph, a subgraph, or a function's body.
struct Block {
  /// The attribute that holds a subgraph.
  std::string attribute;
  /// A parameter that a call leaves out has an empty name.
  std::vector<std::string> parameters, results;
  std::vector<StoredTensor> initializers;
  std::vector<Node> nodes;
};

/// The most blocks that may lie within each other. It bounds the stack, and no real model is near.
constexpr int maxNesting = 64;

struct Node {
  const Attribute *find(StringRef attribute) const { return findAttribute(attributes, attribute); }
  /// `node "encoder/Add_3" (Add, opset 17)`
  std::string describe() const;

  /// Made up from the operator and the first output if the file gives none.
  std::string name;
  /// With its domain in front, unless that is the standard one.
  std::string op;
  /// Tells functions of one name apart.
  std::string overload;
  /// The version of the operator's domain.
  int64_t opset = 0;
  /// An optional one that is left out has an empty name.
  std::vector<std::string> inputs, outputs;
  std::vector<Attribute> attributes;
  /// One for each attribute that is a subgraph. A call has its function's body instead.
  std::vector<Block> blocks;
  bool isCall = false;
};

/// A function that the model defines.
struct Function {
  Block body;
  std::vector<Attribute> defaults;
};
/// By `Node::op` and `Node::overload`.
using Functions = std::map<std::pair<std::string, std::string>, Function>;

/// An input, output or initializer whose type is not supported.
struct Refusal {
  /// Which of those three it is.
  StringRef role;
  /// Empty if its name is not known.
  std::string tensor;
  /// The rest of a sentence that starts with it.
  std::string problem;
};

struct Graph {
  /// What messages call the file.
  std::string name;
  /// These are as `Model` describes them.
  std::vector<Port> inputs, optionalInputs, outputs;
  llvm::StringMap<std::string> placeholders;
  /// For each input and output that is declared with an encoding. Its port has the codes' type.
  llvm::StringMap<const Encoding *> encodings;
  Block body;
  Functions functions;
  std::vector<Refusal> refusals;
};

/// Parses a `ModelProto`, and checks each part by itself. `file` holds `bytes`, or is null.
Expected<Graph> parseModel(StringRef bytes, const std::shared_ptr<InputFile> &file);

/// Turns each node that names one of `functions` into a call, at any depth.
Error expandCalls(Block &block, const Functions &functions);
/// Checks the names in `block` and those within it, and puts each node after those that it uses.
Error sortNodes(Block &block);

/// ONNX's name for an element type: "float16".
std::string elementTypeName(int64_t number);

/// `error` with `prefix` and a colon in front of its message. A success stays a success.
Error prefixed(StringRef prefix, Error error);

} // namespace tw::onnx
