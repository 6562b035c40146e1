#include "ir/onnx/Declarations.h"

#include "ir/onnx/Message.h"
#include "ir/onnx/Signature.h"

#include <array>

namespace tw::onnx {
namespace {

enum class ValueInfoField : uint8_t { Name = 1, Type = 2 };
enum class TypeField : uint8_t { Tensor = 1, Denotation = 6 };
enum class TensorTypeField : uint8_t { ElemType = 1, Shape = 2 };
enum class ShapeField : uint8_t { Dim = 1 };
enum class DimField : uint8_t { Value = 1, Param = 2 };

/// Stands for a dimension that has neither a size nor a name, until it is given one.
constexpr int64_t unnamed = -1;

Expr readDim(StringRef bytes) {
  Expr dim = unnamed;
  for (Message<DimField> message(bytes, "TensorShapeProto.Dimension"); message.next();) {
    if (message.field() == DimField::Value)
      dim = std::max(message.integer(), unnamed);
    else if (message.field() == DimField::Param)
      if (StringRef name = message.bytes(); !name.empty())
        dim = Expr::symbol(name);
  }
  return dim;
}

Shape readShape(StringRef bytes) {
  Shape shape;
  for (Message<ShapeField> message(bytes, "TensorShapeProto"); message.next();)
    if (message.field() == ShapeField::Dim)
      shape.push_back(readDim(message.bytes()));
  return shape;
}

void readType(StringRef bytes, Declaration &declaration) {
  for (Message<TypeField> type(bytes, "TypeProto"); type.next();) {
    if (type.field() != TypeField::Tensor) {
      declaration.isTensor &= type.field() == TypeField::Denotation;
      continue;
    }
    for (Message<TensorTypeField> tensor(type.bytes(), "TypeProto.Tensor"); tensor.next();) {
      if (tensor.field() == TensorTypeField::ElemType)
        declaration.elementType = tensor.integer();
      else if (tensor.field() == TensorTypeField::Shape)
        declaration.shape = readShape(tensor.bytes());
    }
  }
}

} // namespace

Declaration readDeclaration(StringRef bytes) {
  Declaration declaration;
  for (Message<ValueInfoField> message(bytes, "ValueInfoProto"); message.next();) {
    if (message.field() == ValueInfoField::Name)
      declaration.name = message.text();
    else if (message.field() == ValueInfoField::Type)
      readType(message.bytes(), declaration);
  }
  return declaration;
}

void nameDimensions(Graph &graph) {
  llvm::StringSet<> taken;
  SmallVector<std::tuple<Expr *, StringRef, size_t>> nameless;
  for (Port &port : llvm::concat<Port>(graph.inputs, graph.outputs)) {
    if (!port.shape)
      continue;
    for (auto [axis, dim] : llvm::enumerate(*port.shape)) {
      if (std::optional<StringRef> symbol = dim.asSymbol())
        taken.insert(*symbol);
      else if (dim == unnamed)
        nameless.emplace_back(&dim, port.name, axis);
    }
  }
  for (auto [dim, tensor, axis] : nameless)
    *dim = nameDimension(tensor, axis, taken);
}

std::string elementTypeName(int64_t number) {
  static constexpr auto names = std::to_array<llvm::StringLiteral>(
      {"undefined",      "float",    "uint8",        "int8",           "uint16",
       "int16",          "int32",    "int64",        "string",         "bool",
       "float16",        "double",   "uint32",       "uint64",         "complex64",
       "complex128",     "bfloat16", "float8e4m3fn", "float8e4m3fnuz", "float8e5m2",
       "float8e5m2fnuz", "uint4",    "int4",         "float4e2m1",     "float8e8m0",
       "uint2",          "int2"});
  return number >= 0 && number < std::ssize(names) ? names[number].str()
                                                   : fmt::format("number {}", number);
}

} // namespace tw::onnx
