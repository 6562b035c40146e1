// An ONNX file as a tree of fields that can be edited and written again.

#pragma once

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/StringRef.h"

#include <optional>
#include <string>
#include <vector>

namespace tw::fuzz {

/// The fields of onnx.proto that the mutator knows. The hundreds stand for the message, and the
/// rest is the field's number in it.
enum class Id : uint16_t {
  Model = 0,
  ModelGraph = 107,
  ModelOpset = 108,
  ModelFunction = 125,
  OpsetDomain = 201,
  OpsetVersion = 202,
  FunctionNode = 307,
  GraphNode = 401,
  GraphInitializer = 405,
  GraphInput = 411,
  GraphOutput = 412,
  NodeInput = 501,
  NodeOutput = 502,
  NodeOp = 504,
  NodeAttribute = 505,
  AttributeName = 601,
  AttributeReal = 602,
  AttributeInteger = 603,
  AttributeText = 604,
  AttributeTensor = 605,
  AttributeGraph = 606,
  AttributeReals = 607,
  AttributeIntegers = 608,
  AttributeTexts = 609,
  AttributeKind = 620,
  TensorDim = 701,
  TensorDtype = 702,
  TensorName = 708,
  TensorBytes = 709,
  PortName = 801,
  PortType = 802,
  TypeTensor = 901,
  TypeDtype = 1001,
  TypeShape = 1002,
  ShapeDim = 1101,
  DimSize = 1201,
  DimName = 1202,
};

struct Field {
  enum Kind : uint8_t { Integer, Real, Text, Message };

  static Field ofInteger(Id id, int64_t value) { return {id, Integer, value}; }
  static Field ofReal(Id id, float value) { return {id, Real, 0, value}; }
  static Field ofText(Id id, llvm::StringRef text) { return {id, Text, 0, 0, text.str()}; }
  static Field ofMessage(Id id, std::vector<Field> fields) {
    return {id, Message, 0, 0, "", std::move(fields)};
  }

  /// Nothing unless `bytes` are a protocol buffer.
  static std::optional<Field> parseModel(llvm::StringRef bytes);
  /// The bytes of a message.
  std::string serialize() const;

  /// The first of its own fields with the id of `fallback`, which is added if there is none.
  Field &findOrAdd(Field fallback);
  /// Adds the fields at any depth below it that `accepts` takes.
  void collect(llvm::function_ref<bool(const Field &)> accepts, std::vector<Field *> &found);

  Id id;
  Kind kind;
  int64_t integer = 0;
  float real = 0;
  std::string text;
  std::vector<Field> fields;
};

} // namespace tw::fuzz
