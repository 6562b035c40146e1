// Looks nodes up in the table of operators, and holds them to their rows.

#include "ir/frontend/onnx/Operator.h"

#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/builder/Quantization.h"
#include "ir/frontend/onnx/Domains.h"
#include "ir/frontend/onnx/Encodings.h"
#include "ir/frontend/onnx/ImportState.h"
#include "ir/frontend/onnx/Refusals.h"

namespace tw::onnx {

//===------------------------------------------------------------------------------------------===//
// The table
//===------------------------------------------------------------------------------------------===//

/// The rows of an operator, oldest first.
static ArrayRef<Operator> versionsOf(StringRef name) {
  static const llvm::StringMap<std::vector<Operator>> table = [] {
    llvm::StringMap<std::vector<Operator>> rows;
    for (auto *family :
         {activationOperators,  attentionOperators,    bitOperators,      controlOperators,
          convolutionOperators, elementwiseOperators,  indexingOperators, loopOperators,
          lossOperators,        matrixOperators,       ngramOperators,    normalizationOperators,
          orderOperators,       packedOperators,       padOperators,      poolOperators,
          productOperators,     quantizationOperators, randomOperators,   recurrentOperators,
          reductionOperators,   resizeOperators,       samplingOperators, scanOperators,
          scatterOperators,     selectionOperators,    sequenceOperators, shapeOperators,
          signalOperators,      sourceOperators,       stateOperators,    operatorsOfOtherDomains})
      for (Operator &row : family())
        rows[row.name].push_back(std::move(row));
    return rows;
  }();
  auto found = table.find(name);
  return found == table.end() ? ArrayRef<Operator>() : ArrayRef(found->second);
}

const Operator *findOperator(const Node &node) {
  for (const Operator &row : llvm::reverse(versionsOf(node.op)))
    if (row.since <= node.opset)
      return &row;
  return nullptr;
}

static std::optional<std::string> findCountProblem(ArrayRef<std::string> names, Count count,
                                                   StringRef role) {
  if (names.size() < count.min || names.size() > count.max) {
    std::string range = std::to_string(count.min);
    if (count.max != count.min)
      range += count.max == Count::any ? " or more" : fmt::format(" to {}", count.max);
    return fmt::format("needs {} {}{}, but has {}", range, role, count.max == 1 ? "" : "s",
                       names.size());
  }
  bool needsAll = count.max == Count::any && role == "input";
  for (auto [number, name] : llvm::enumerate(names))
    if (name.empty() && (needsAll || number < count.min) &&
        !llvm::is_contained(count.optional, number))
      return fmt::format("leaves out {} {}, which it needs", role, number);
  return std::nullopt;
}

static std::optional<std::string> findAttributeProblem(const Attribute &attribute,
                                                       const Operator &row, int64_t opset) {
  const AttributeRule *rule = nullptr;
  for (const AttributeRule &one : row.attributes)
    if (one.name == attribute.name && one.since <= opset)
      rule = &one;
  if (!rule && row.ignoresOtherAttributes)
    return std::nullopt;
  if (!rule)
    return fmt::format("is not supported with the attribute \"{}\"", attribute.name);
  if (!attribute.reference.empty())
    return fmt::format("refers to the attribute \"{}\" outside a function", attribute.reference);
  if (rule->kind != attribute.kind)
    return fmt::format("has the wrong type of value in the attribute \"{}\"", attribute.name);
  std::optional<std::string> refused = rule->refuse ? rule->refuse(attribute) : std::nullopt;
  if (attribute.kind == Attribute::Tensor && !attribute.tensor.blob)
    refused = "a tensor of " + elementTypeName(attribute.tensor.elementType);
  if (refused)
    return fmt::format("is not supported with {} = {}", attribute.name, *refused);
  return std::nullopt;
}

std::optional<std::string> findProblem(const Node &node) {
  const Operator *row = findOperator(node);
  if (!row) {
    ArrayRef<Operator> versions = versionsOf(node.op);
    if (std::optional<StringRef> reason = reasonToRefuse(node.op))
      return fmt::format("is not supported: {}", *reason);
    if (versions.empty())
      return "is not supported";
    return fmt::format("is not supported; export with opset {} or later", versions.front().since);
  }
  if (int64_t last = lastOpsetOf(node.op); node.opset > last)
    return fmt::format("is not supported; export with opset {} or earlier", last);
  for (const Attribute &attribute : node.attributes)
    if (std::optional<std::string> problem = findAttributeProblem(attribute, *row, node.opset))
      return problem;
  for (const AttributeRule &rule : row->attributes)
    if (rule.isRequired && !node.find(rule.name))
      return fmt::format("needs the attribute \"{}\"", rule.name);
  if (std::optional<std::string> problem = findCountProblem(node.inputs, row->inputs, "input"))
    return problem;
  return findCountProblem(node.outputs, row->outputs, "output");
}

Expected<Results> importOperator(const Call &call) {
  const Operator &row = *findOperator(call.node);
  for (auto [number, encoding] : llvm::enumerate(call.encodings))
    if (encoding && !row.takesEncodings)
      return invalid("is not defined on {}; cast or dequantise input {} first",
                     call.inputType(number).name(), number);
  for (auto [number, input] : llvm::enumerate(call.inputs))
    if (call.state && call.state->isContainer(input) && !row.takesContainers)
      return invalid("needs a tensor as input {}, not {}", number, call.state->describe(input));
  return row.import(call);
}

//===------------------------------------------------------------------------------------------===//
// What the operators' functions share
//===------------------------------------------------------------------------------------------===//

ElementType Call::inputType(size_t number) const {
  return {dtypeOf(input(number)), encoding(number)};
}

Expected<Results> Call::as(StringRef op, int64_t opset, ArrayRef<Value> operands) const {
  Node other = node;
  other.op = op;
  other.opset = opset;
  return importOperator({graph, other, SmallVector<Value>(operands), importSubgraph});
}

int64_t Call::integer(StringRef attribute, int64_t fallback) const {
  const Attribute *found = node.find(attribute);
  return found ? found->integer : fallback;
}

bool Call::flag(StringRef attribute, bool fallback) const {
  return integer(attribute, fallback ? 1 : 0) != 0;
}

double Call::real(StringRef attribute, double fallback) const {
  const Attribute *found = node.find(attribute);
  return found ? found->real : fallback;
}

StringRef Call::text(StringRef attribute, StringRef fallback) const {
  const Attribute *found = node.find(attribute);
  return found ? StringRef(found->text) : fallback;
}

SmallVector<int64_t> Call::integers(StringRef attribute, ArrayRef<int64_t> fallback) const {
  const Attribute *found = node.find(attribute);
  return SmallVector<int64_t>(found ? ArrayRef(found->integers) : fallback);
}

DType Call::elementType(StringRef attribute, DType fallback) const {
  return dtypeNumbered(integer(attribute)).value_or(fallback);
}

Expected<int64_t> Call::axis(int64_t fallback) const {
  return checkAxis(integer("axis", fallback), rank());
}

Expected<Shape> Call::list(StringRef attribute, size_t number, ArrayRef<Expr> fallback) const {
  if (const Attribute *found = node.find(attribute))
    return llvm::to_vector_of<Expr, 4>(found->integers);
  return input(number) ? graph.measure(input(number)) : Shape(fallback);
}

Expected<SmallVector<int64_t>> Call::constantList(StringRef attribute, size_t number,
                                                  ArrayRef<int64_t> fallback) const {
  SmallVector<int64_t> numbers;
  for (const Expr &element : TW_TRY(list(attribute, number, llvm::to_vector_of<Expr>(fallback))))
    numbers.push_back(TW_TRY(demandSize(element)));
  return numbers;
}

AttributeRule choice(StringRef name, std::vector<StringRef> choices) {
  auto refuse = [choices = std::move(choices)](const Attribute &attribute) {
    return llvm::is_contained(choices, attribute.text)
               ? std::nullopt
               : std::optional(fmt::format("\"{}\"", attribute.text));
  };
  return {.name = name, .kind = Attribute::String, .refuse = refuse};
}

static AttributeRule typeRule(StringRef name, bool takesEncodings) {
  auto refuse = [takesEncodings](const Attribute &attribute) {
    std::optional<ElementType> type = elementTypeNumbered(attribute.integer);
    return type && (takesEncodings || !type->encoding)
               ? std::nullopt
               : std::optional(elementTypeName(attribute.integer));
  };
  return {.name = name, .kind = Attribute::Int, .refuse = refuse};
}

AttributeRule elementType(StringRef name) { return typeRule(name, /*takesEncodings=*/false); }

AttributeRule anyElementType(StringRef name) { return typeRule(name, /*takesEncodings=*/true); }

AttributeRule required(AttributeRule rule) {
  rule.isRequired = true;
  return rule;
}

AttributeRule since(int64_t opset, AttributeRule rule) {
  rule.since = opset;
  return rule;
}

Operator only(bool (*accepts)(DType), Operator row) {
  row.import = [accepts, import = row.import](const Call &call) -> Expected<Results> {
    if (!accepts(call.dtype()))
      return invalid("is not defined on {}", nameOf(call.dtype()));
    return import(call);
  };
  return row;
}

Operator withEncodings(Operator row) {
  row.takesEncodings = true;
  return row;
}

Operator withContainers(Operator row) {
  row.takesContainers = true;
  return row;
}

Operator ignoringOtherAttributes(Operator row) {
  row.ignoresOtherAttributes = true;
  return row;
}

Operator movingElements(Operator row) {
  row.import = [import = row.import](const Call &call) -> Expected<Results> {
    // Any further bytes are elements too, such as Concat's parts or Pad's value.
    for (auto [number, input] : llvm::enumerate(call.inputs))
      if (input && isByte(dtypeOf(input)) && call.encoding(number) != call.encoding(0))
        return invalid("needs one element type, not {} and {}", call.inputType(0).name(),
                       call.inputType(number).name());
    Results results = TW_TRY(import(call));
    results.encodings.assign(results.size(), call.encoding(0));
    return results;
  };
  return withEncodings(std::move(row));
}

Expected<Value> importTensor(GraphBuilder &graph, const StoredTensor &stored) {
  ElementType type = stored.type();
  if (type.bits() >= CHAR_BIT)
    return graph.weight(type.dtype, stored.shape, stored.blob);
  Formula bytes(graph, graph.weight(type.dtype, stored.blob->size(), stored.blob));
  return unpacked(bytes, type.bits(), llvm::to_vector_of<Expr>(stored.shape));
}

} // namespace tw::onnx
