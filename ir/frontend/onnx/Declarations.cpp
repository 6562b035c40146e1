#include "ir/frontend/onnx/Declarations.h"

#include "ir/frontend/onnx/ImportInputs.h"
#include "ir/frontend/onnx/Message.h"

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

/// True of what exporters write for "any size". Two axes that have it need not be related.
bool isPlaceholder(StringRef name) {
  return llvm::is_contained({"?", "*", "-1", "none", "null", "unk", "unknown", "dynamic"},
                            name.trim().lower());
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
  struct Axis {
    Expr *dim;
    StringRef tensor;
    size_t number;
  };
  auto axesOf = [](auto &&ports) {
    SmallVector<Axis> axes;
    for (Port &port : ports)
      if (port.shape)
        for (auto [number, dim] : llvm::enumerate(*port.shape))
          axes.push_back({&dim, port.name, number});
    return axes;
  };
  SmallVector<Axis> all =
      axesOf(llvm::concat<Port>(graph.inputs, graph.outputs, graph.optionalInputs));
  SmallVector<Axis> ofInputs = axesOf(llvm::concat<Port>(graph.inputs, graph.optionalInputs));

  llvm::StringSet<> taken;
  for (const Axis &axis : all)
    taken.insert(axis.dim->asSymbol().value_or(""));
  for (auto [dim, tensor, number] : all)
    if (*dim == unnamed)
      *dim = nameDimension(tensor, number, taken);

  llvm::StringMap<int> uses;
  for (const Axis &axis : ofInputs)
    ++uses[axis.dim->asSymbol().value_or("")];
  for (auto [dim, tensor, number] : ofInputs) {
    std::string name = dim->asSymbol().value_or("").str();
    if (!isPlaceholder(name) || uses[name] == 1)
      continue;
    *dim = nameDimension(tensor, number, taken);
    graph.placeholders[dim->asSymbol().value_or("")] = name;
  }
}

std::string elementTypeName(int64_t number) {
  static constexpr auto names = std::to_array<llvm::StringLiteral>(
      {"undefined",      "float",      "uint8",          "int8",       "uint16",    "int16",
       "int32",          "int64",      "string",         "bool",       "float16",   "double",
       "uint32",         "uint64",     "complex64",      "complex128", "bfloat16",  "float8e4m3fn",
       "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "uint4",      "int4",      "float4e2m1",
       "float8e8m0",     "uint2",      "int2",           "float6e2m3", "float6e3m2"});
  return number >= 0 && number < std::ssize(names) ? names[number].str()
                                                   : fmt::format("number {}", number);
}

} // namespace tw::onnx
