// Edits an ONNX file as a model rather than as bytes, so that most results get past the reader and
// reach an operator with shapes, attributes and constants that no exporter would give it.

#include "ir/frontend/onnx/Operator.h"
#include "test/fuzz/Fuzzer.h"
#include "test/fuzz/Proto.h"

#include <random>

namespace tw::fuzz {
namespace {

using onnx::Attribute;

class Mutator {
public:
  Mutator(Field &model, unsigned seed) : model(model), random(seed) {}

  void mutate() {
    constexpr std::array edits{
        &Mutator::changeNumber,  &Mutator::changeNumber, &Mutator::changeElement,
        &Mutator::changeElement, &Mutator::changeDim,    &Mutator::changeDtypes,
        &Mutator::changeText,    &Mutator::changeList,   &Mutator::rewire,
        &Mutator::addAttribute,  &Mutator::addOperand};
    do
      (this->*oneOf(edits))();
    while (oneIn(2));
    fitTensors();
  }

  /// Takes the name of an operator from `donor`, or else its whole graph.
  void cross(Field &donor) {
    Field *op = pick({Id::NodeOp}, donor);
    Field *own = pick({Id::NodeOp});
    if (op && own && oneIn(4))
      own->text = op->text;
    else
      graft(donor);
  }

private:
  size_t below(size_t count) { return random() % count; }
  bool oneIn(size_t count) { return below(count) == 0; }
  template <typename List>
  List::value_type oneOf(const List &list) {
    return list[below(list.size())];
  }

  int64_t anyInteger() {
    if (!oneIn(4))
      return oneIn(4) ? -1 - static_cast<int64_t>(below(4)) : static_cast<int64_t>(below(6));
    // Next to a power of two, often one at which some type ends.
    size_t bits = oneIn(2) ? below(64) : oneOf(std::array<size_t, 6>{31, 32, 61, 62, 63, 63});
    uint64_t value = (uint64_t{1} << bits) - below(2);
    return static_cast<int64_t>(oneIn(4) ? -value : value);
  }

  float anyReal() {
    using Limits = std::numeric_limits<float>;
    if (oneIn(2))
      return static_cast<float>(anyInteger()) / (oneIn(2) ? 1.0F : 3.0F);
    float value = oneOf(std::array{0.0F, 1e-20F, 1e20F, Limits::denorm_min(), Limits::max(),
                                   Limits::infinity(), Limits::quiet_NaN()});
    return oneIn(4) ? -value : value;
  }

  DType anyDtype() {
    for (;;)
      if (std::optional<DType> dtype = dtypeNumbered(static_cast<int64_t>(below(32))))
        return *dtype;
  }

  static std::vector<Field *> all(ArrayRef<Id> ids, Field &root) {
    std::vector<Field *> found;
    root.collect([&](const Field &field) { return llvm::is_contained(ids, field.id); }, found);
    return found;
  }
  /// Null if there is none.
  Field *pick(ArrayRef<Id> ids, Field &root) {
    std::vector<Field *> found = all(ids, root);
    return found.empty() ? nullptr : oneOf(found);
  }
  Field *pick(ArrayRef<Id> ids) { return pick(ids, model); }

  static Field &graphOf(Field &root) {
    return root.findOrAdd(Field::ofMessage(Id::ModelGraph, {}));
  }
  static std::optional<DType> dtypeOf(Field &tensor) {
    return dtypeNumbered(tensor.findOrAdd(Field::ofInteger(Id::TensorDtype, 1)).integer);
  }
  static std::string &bytesOf(Field &tensor) {
    return tensor.findOrAdd(Field::ofText(Id::TensorBytes, "")).text;
  }
  std::string anyValueName() {
    Field *name = pick({Id::NodeOutput, Id::TensorName, Id::PortName});
    return name ? name->text : "";
  }

  void changeNumber() {
    if (Field *opset = oneIn(8) ? pick({Id::OpsetVersion}) : nullptr) {
      opset->integer = static_cast<int64_t>(below(onnx::lastOpset + 2));
    } else if (Field *field = pick({Id::AttributeInteger, Id::AttributeIntegers, Id::AttributeReal,
                                    Id::AttributeReals, Id::TensorDim, Id::DimSize})) {
      field->integer = anyInteger();
      field->real = anyReal();
    }
  }

  std::string anyElement(DType dtype) {
    auto bytes = [](auto value) {
      return std::string(reinterpret_cast<const char *>(&value), sizeof(value));
    };
    if (dtype == DType::F32 || dtype == DType::F64)
      return dtype == DType::F32 ? bytes(anyReal()) : bytes(double{anyReal()});
    return bytes(anyInteger()).substr(0, sizeOf(dtype));
  }

  void changeElement() {
    Field *tensor = pick({Id::GraphInitializer, Id::AttributeTensor});
    std::optional<DType> dtype = tensor ? dtypeOf(*tensor) : std::nullopt;
    if (!dtype)
      return;
    std::string element = anyElement(*dtype);
    if (std::string &bytes = bytesOf(*tensor); bytes.size() >= element.size())
      bytes.replace(below(bytes.size() / element.size()) * element.size(), element.size(), element);
  }

  /// Dimensions that were equal often stay so.
  void changeDim() {
    Field *chosen = pick({Id::ShapeDim});
    if (!chosen)
      return;
    std::string before = chosen->serialize();
    Field size = oneIn(3) ? Field::ofText(Id::DimName, oneOf(std::array{"n", "m", "k"}))
                          : Field::ofInteger(Id::DimSize, anyInteger());
    bool changesAll = oneIn(2);
    for (Field *dim : all({Id::ShapeDim}, model))
      if (dim == chosen || (changesAll && dim->serialize() == before))
        dim->fields = {size};
  }

  void changeDtypes() {
    std::vector<Field *> dtypes = all({Id::TensorDtype, Id::TypeDtype}, model);
    if (dtypes.empty())
      return;
    Field *chosen = oneOf(dtypes);
    int64_t before = chosen->integer;
    auto after = static_cast<int64_t>(anyDtype());
    bool changesAll = oneIn(2);
    for (Field *dtype : dtypes)
      if (dtype == chosen || (changesAll && dtype->integer == before))
        dtype->integer = after;
  }

  void changeText() {
    constexpr size_t room = 16;
    if (Field *field = pick({Id::AttributeText, Id::AttributeTexts})) {
      std::string &text = field->text;
      size_t size = text.size();
      text.resize(size + room);
      text.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t *>(text.data()), size, text.size()));
    }
  }

  /// Drops or repeats a field, which changes a rank, the length of a list or a number of operands.
  void changeList() {
    Field *list = pick({Id::GraphNode, Id::NodeAttribute, Id::GraphInitializer, Id::TypeShape,
                        Id::TypeTensor, Id::AttributeGraph, Id::ModelFunction});
    if (!list || list->fields.empty())
      return;
    auto place = list->fields.begin() + static_cast<ptrdiff_t>(below(list->fields.size()));
    if (oneIn(2))
      list->fields.erase(place);
    else
      list->fields.insert(place, oneIn(8) ? below(maxRank) : 1, Field(*place));
  }

  void rewire() {
    if (Field *input = pick({Id::NodeInput}))
      input->text = oneIn(8) ? "" : anyValueName();
  }

  /// One that the node's operator takes.
  void addAttribute() {
    Field *node = pick({Id::GraphNode});
    Field *opset = pick({Id::OpsetVersion});
    if (!node || !opset)
      return;
    const onnx::Operator *row = onnx::findOperator(
        {.op = node->findOrAdd(Field::ofText(Id::NodeOp, "")).text, .opset = opset->integer});
    if (!row || row->attributes.empty())
      return;
    onnx::AttributeRule rule = oneOf(row->attributes);
    std::vector fields{Field::ofText(Id::AttributeName, rule.name),
                       Field::ofInteger(Id::AttributeKind, rule.kind)};
    if (rule.kind == Attribute::Int)
      fields.push_back(Field::ofInteger(Id::AttributeInteger, anyInteger()));
    if (rule.kind == Attribute::Float)
      fields.push_back(Field::ofReal(Id::AttributeReal, anyReal()));
    for (size_t count = below(5); count > 0; --count) {
      if (rule.kind == Attribute::Ints)
        fields.push_back(Field::ofInteger(Id::AttributeIntegers, anyInteger()));
      if (rule.kind == Attribute::Floats)
        fields.push_back(Field::ofReal(Id::AttributeReals, anyReal()));
    }
    // Of two with one name, the first counts.
    node->fields.insert(node->fields.begin(), Field::ofMessage(Id::NodeAttribute, fields));
  }

  /// A new constant, or the shape of a value, as a further operand or in place of one.
  void addOperand() {
    std::string name = fmt::format("{:x}", below(1 << 16));
    Field source = oneIn(4) ? anyShape(name) : anyConstant(name);
    Field *node = pick({Id::GraphNode});
    if (!node)
      return;
    if (Field *input = oneIn(3) ? nullptr : pick({Id::NodeInput}, *node))
      input->text = name;
    else
      node->fields.push_back(Field::ofText(Id::NodeInput, name));
    graphOf(model).fields.push_back(std::move(source));
  }

  Field anyShape(StringRef name) {
    return Field::ofMessage(Id::GraphNode, {Field::ofText(Id::NodeOp, "Shape"),
                                            Field::ofText(Id::NodeInput, anyValueName()),
                                            Field::ofText(Id::NodeOutput, name)});
  }

  Field anyConstant(StringRef name) {
    DType dtype = oneOf(std::array{DType::I64, DType::I64, DType::F32, anyDtype()});
    std::vector fields{Field::ofText(Id::TensorName, name),
                       Field::ofInteger(Id::TensorDtype, static_cast<int64_t>(dtype))};
    for (size_t rank = oneIn(2) ? 1 : below(4); rank > 0; --rank)
      fields.push_back(Field::ofInteger(Id::TensorDim, static_cast<int64_t>(below(5))));
    return Field::ofMessage(Id::GraphInitializer, fields);
  }

  /// Gives each small tensor as many elements as its shape and type now need.
  void fitTensors() {
    constexpr uint64_t mostBytes = 1024;
    for (Field *tensor : all({Id::GraphInitializer, Id::AttributeTensor}, model)) {
      std::optional<DType> dtype = dtypeOf(*tensor);
      if (!dtype)
        continue;
      uint64_t size = sizeOf(*dtype);
      for (const Field *dim : all({Id::TensorDim}, *tensor))
        size = llvm::SaturatingMultiply<uint64_t>(size, dim->integer);
      if (size > mostBytes)
        continue;
      std::string &bytes = bytesOf(*tensor);
      while (bytes.size() < size)
        bytes += anyElement(*dtype);
      bytes.resize(size);
    }
  }

  /// Adds the donor's whole graph under new names, with one of its operands from the model.
  void graft(Field &donor) {
    std::string prefix = fmt::format("{:x}", below(1 << 8));
    for (Field *name : all({Id::NodeInput, Id::NodeOutput, Id::TensorName, Id::PortName}, donor))
      if (!name->text.empty())
        name->text.insert(0, prefix);
    Field *result = pick({Id::NodeOutput});
    if (Field *input = pick({Id::NodeInput}, donor); input && result)
      input->text = result->text;
    llvm::append_range(graphOf(model).fields, graphOf(donor).fields);
  }

  Field &model;
  std::mt19937 random;
};

std::optional<Field> parse(const uint8_t *data, size_t size) {
  return Field::parseModel({reinterpret_cast<const char *>(data), size});
}

/// Zero if it does not fit, which makes libFuzzer try again.
size_t store(const Field &model, uint8_t *data, size_t maxSize) {
  std::string bytes = model.serialize();
  if (bytes.size() > maxSize)
    return 0;
  llvm::copy(bytes, data);
  return bytes.size();
}

} // namespace
} // namespace tw::fuzz

using namespace tw::fuzz;

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t maxSize, unsigned seed) {
  // Only edits of bytes test the reader of the wire format.
  constexpr unsigned sometimes = 10;
  std::optional<Field> model = seed % sometimes == 0 ? std::nullopt : parse(data, size);
  if (!model)
    return LLVMFuzzerMutate(data, size, maxSize);
  Mutator(*model, seed).mutate();
  return store(*model, data, maxSize);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other,
                                 size_t otherSize, uint8_t *result, size_t maxSize, unsigned seed) {
  // libFuzzer crosses as often as it mutates, but a crossing is larger and more often refused.
  constexpr unsigned sometimes = 4;
  if (seed % sometimes != 0)
    return 0;
  std::optional<Field> model = parse(data, size);
  std::optional<Field> donor = parse(other, otherSize);
  if (!model || !donor)
    return 0;
  Mutator(*model, seed).cross(*donor);
  return store(*model, result, maxSize);
}
