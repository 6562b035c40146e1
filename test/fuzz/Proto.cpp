#include "test/fuzz/Proto.h"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

namespace tw::fuzz {
namespace {

constexpr unsigned idsInMessage = 100;

/// Any field of the message that the field `id` holds. Nothing if it holds none that is known.
std::optional<Id> contentsOf(Id id) {
  switch (id) {
  case Id::Model:
    return Id::ModelGraph;
  case Id::ModelOpset:
    return Id::OpsetVersion;
  case Id::ModelFunction:
    return Id::FunctionNode;
  case Id::ModelGraph:
  case Id::AttributeGraph:
    return Id::GraphNode;
  case Id::GraphNode:
  case Id::FunctionNode:
    return Id::NodeOp;
  case Id::NodeAttribute:
    return Id::AttributeName;
  case Id::GraphInitializer:
  case Id::AttributeTensor:
    return Id::TensorDim;
  case Id::GraphInput:
  case Id::GraphOutput:
    return Id::PortName;
  case Id::PortType:
    return Id::TypeTensor;
  case Id::TypeTensor:
    return Id::TypeShape;
  case Id::TypeShape:
    return Id::ShapeDim;
  case Id::ShapeDim:
    return Id::DimSize;
  default:
    return std::nullopt;
  }
}

/// Drops what an `Id` or a `Field` cannot hold.
Field parse(Id id, std::string_view bytes) {
  std::optional<Id> sibling = contentsOf(id);
  if (!sibling)
    return Field::ofText(id, bytes);
  using Wire = protozero::pbf_wire_type;
  unsigned base = static_cast<unsigned>(*sibling) / idsInMessage * idsInMessage;
  std::vector<Field> fields;
  for (protozero::pbf_reader reader(bytes.data(), bytes.size()); reader.next();) {
    auto inner = static_cast<Id>(base + reader.tag());
    if (reader.tag() >= idsInMessage || reader.wire_type() == Wire::fixed64)
      reader.skip();
    else if (reader.wire_type() == Wire::varint)
      fields.push_back(Field::ofInteger(inner, reader.get_int64()));
    else if (reader.wire_type() == Wire::fixed32)
      fields.push_back(Field::ofReal(inner, reader.get_float()));
    else
      fields.push_back(parse(inner, reader.get_string()));
  }
  return Field::ofMessage(id, std::move(fields));
}

} // namespace

std::optional<Field> Field::parseModel(llvm::StringRef bytes) {
  try {
    return parse(Id::Model, bytes);
  } catch (const protozero::exception &) {
    return std::nullopt;
  }
}

std::string Field::serialize() const {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  for (const Field &field : fields) {
    unsigned number = static_cast<unsigned>(field.id) % idsInMessage;
    if (field.kind == Integer)
      writer.add_int64(number, field.integer);
    else if (field.kind == Real)
      writer.add_float(number, field.real);
    else
      writer.add_string(number, field.kind == Text ? field.text : field.serialize());
  }
  return bytes;
}

Field &Field::findOrAdd(Field fallback) {
  auto found = llvm::find_if(fields, [&](const Field &field) { return field.id == fallback.id; });
  return found == fields.end() ? fields.emplace_back(std::move(fallback)) : *found;
}

void Field::collect(llvm::function_ref<bool(const Field &)> accepts, std::vector<Field *> &found) {
  for (Field &field : fields) {
    if (accepts(field))
      found.push_back(&field);
    field.collect(accepts, found);
  }
}

} // namespace tw::fuzz
