// An ONNX model as plain data. Only its blobs point into the file.

#pragma once

#include "ir/onnx/Importer.h"

#include <vector>

namespace tw::onnx {

/// An initializer, or the value of an attribute.
struct StoredTensor {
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
    Floats = 6,
    Ints = 7,
    Strings = 8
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
};

struct Node {
  const Attribute *find(StringRef attribute) const;
  /// `node "encoder/Add_3" (Add, opset 17)`
  std::string describe() const;

  /// Made up from the operator and the first output if the file gives none.
  std::string name;
  /// With its domain in front, unless that is the standard one.
  std::string op;
  /// The version of the operator's domain.
  int64_t opset = 0;
  /// An optional one that is left out has an empty name.
  std::vector<std::string> inputs, outputs;
  std::vector<Attribute> attributes;
};

struct Graph {
  /// What messages call the file.
  std::string name;
  std::vector<Port> inputs, outputs;
  std::vector<StoredTensor> initializers;
  std::vector<Node> nodes;
  /// A sentence for each input, output and initializer whose type is not supported.
  std::vector<std::string> refusals;
};

/// Parses a `ModelProto`, and checks each part by itself. `file` holds `bytes`, or is null.
Expected<Graph> parseModel(StringRef bytes, const std::shared_ptr<MappedFile> &file);

/// ONNX's name for an element type: "float16".
std::string elementTypeName(int64_t number);

/// `error` with `prefix` and a colon in front of its message.
Error prefixed(StringRef prefix, Error error);

} // namespace tw::onnx
