// The table of ONNX operators. A row states what a node may look like, which is checked when the
// file is read, so that its function can go straight to the meaning.

#pragma once

#include "ir/frontend/builder/Formula.h"
#include "ir/frontend/onnx/ModelData.h"

#include <functional>
#include <limits>

namespace tw::onnx {

class ImportState;

/// A value for each output that the node names.
struct Results : SmallVector<Value> {
  Results(Value only) : SmallVector<Value>({only}) {} // NOLINT(google-explicit-constructor)
  explicit Results(ArrayRef<Value> values) : SmallVector<Value>(values) {}
  /// `encoding` is null for a plain tensor.
  Results(Value codes, const Encoding *encoding)
      : SmallVector<Value>({codes}), encodings{encoding} {}

  /// The encoding of each value, or null. Those that are missing are null. See Encodings.h.
  SmallVector<const Encoding *, 1> encodings;
};

/// A node that is being imported. It has passed `findProblem`.
struct Call {
  /// Null if an optional input is left out.
  Value input(size_t number) const { return number < inputs.size() ? inputs[number] : Value(); }
  /// The input must be there.
  Formula operand(size_t number) const { return {graph, input(number)}; }
  /// These describe the first input.
  DType dtype() const { return dtypeOf(input(0)); }
  ArrayRef<Expr> shape() const { return shapeOf(input(0)); }
  int64_t rank() const { return typeOf(input(0)).getRank(); }
  /// Null unless the input holds codes, which only a row that `takesEncodings` ever sees.
  const Encoding *encoding(size_t number) const {
    return number < encodings.size() ? encodings[number] : nullptr;
  }
  /// The input must be there.
  ElementType inputType(size_t number) const;
  /// A scalar with the element type of the first input.
  Value scalar(double value) const { return graph.scalar(dtype(), value); }

  int64_t integer(StringRef attribute, int64_t fallback = 0) const;
  bool flag(StringRef attribute, bool fallback = false) const;
  double real(StringRef attribute, double fallback) const;
  StringRef text(StringRef attribute, StringRef fallback = "") const;
  SmallVector<int64_t> integers(StringRef attribute, ArrayRef<int64_t> fallback = {}) const;
  DType elementType(StringRef attribute, DType fallback) const;
  /// The attribute "axis", as an axis of the first input that counts from the front.
  Expected<int64_t> axis(int64_t fallback = 0) const;

  /// A list of integers that is an attribute in older opsets and an input in newer ones. It is
  /// `fallback` if the node has neither. Its elements may come from data.
  Expected<Shape> list(StringRef attribute, size_t number, ArrayRef<Expr> fallback = {}) const;
  /// The same, for a list whose elements must be numbers and not named dimensions.
  Expected<SmallVector<int64_t>> constantList(StringRef attribute, size_t number,
                                              ArrayRef<int64_t> fallback = {}) const;

  /// What the standard operator `op` of `opset` gives for `operands`, with this node's attributes.
  /// The number of operands must suit that operator.
  Expected<Results> as(StringRef op, int64_t opset, ArrayRef<Value> operands) const;

  GraphBuilder &graph;
  const Node &node;
  SmallVector<Value> inputs;
  /// Imports one of the node's subgraphs in its place, with a value for each of its parameters.
  llvm::function_ref<Expected<Results>(const Block &, ArrayRef<Value>)> importSubgraph;
  SmallVector<const Encoding *> encodings;
  /// Null in a node that another operator's function has made up, which takes only tensors.
  ImportState *state = nullptr;
};

struct AttributeRule {
  StringRef name;
  Attribute::Kind kind;
  bool isRequired = false;
  /// Names the value if it is not supported.
  std::function<std::optional<std::string>(const Attribute &)> refuse;
  /// The first opset in which the rule holds. It replaces an earlier rule of the same name.
  int64_t since = 0;
};

/// A string that is one of `choices`.
AttributeRule choice(StringRef name, std::vector<StringRef> choices);
/// The number of a supported element type, which is also that of its `DType`.
AttributeRule elementType(StringRef name);
/// The same, or the number of an encoding.
AttributeRule anyElementType(StringRef name);

AttributeRule required(AttributeRule rule);
AttributeRule since(int64_t opset, AttributeRule rule);

/// How many inputs or outputs a node has. Those beyond `min` are optional, unless any number will
/// do.
struct Count {
  static constexpr size_t any = std::numeric_limits<size_t>::max();

  Count(size_t exactly) : min(exactly), max(exactly) {} // NOLINT(google-explicit-constructor)
  Count(size_t min, size_t max, std::vector<size_t> optional = {})
      : min(min), max(max), optional(std::move(optional)) {}

  size_t min, max;
  /// The positions below `min` that may be left out all the same.
  std::vector<size_t> optional;
};

/// The oldest opset that is supported. Before it, operators did not broadcast as NumPy does.
constexpr int64_t firstOpset = 7;
/// The newest standard opset that is known. A later one may give an operator another meaning.
constexpr int64_t lastOpset = 29;

/// An operator from opset `since` until the next row of the same name. An opset that only adds an
/// attribute needs no row of its own.
struct Operator {
  using Import = std::function<Expected<Results>(const Call &)>;

  /// As `Node::op`.
  StringRef name;
  int64_t since;
  Count inputs;
  Import import;
  std::vector<AttributeRule> attributes;
  Count outputs = 1;
  /// Whether inputs may hold the codes of an encoding, such as int4 or float8.
  bool takesEncodings = false;
  /// Whether inputs may be sequences or empty optionals. See ImportState.h.
  bool takesContainers = false;
  /// Whether an attribute that has no rule is passed over, and not an error.
  bool ignoresOtherAttributes = false;
};

/// `row`, for first inputs of some types only.
Operator only(bool (*accepts)(DType), Operator row);
/// `row`, whose function looks at `Call::encoding`.
Operator withEncodings(Operator row);
/// `row`, whose results hold elements of its first input, and so keep that input's encoding.
Operator movingElements(Operator row);
/// `row`, whose function takes sequences and empty optionals.
Operator withContainers(Operator row);
/// `row`, for an operator whose schema in ONNX Runtime allows unchecked attributes.
Operator ignoringOtherAttributes(Operator row);

/// The standard families, each in the file of its name. Domains.h has the others.
std::vector<Operator> activationOperators();
std::vector<Operator> attentionOperators();
std::vector<Operator> bitOperators();
std::vector<Operator> controlOperators();
std::vector<Operator> convolutionOperators();
std::vector<Operator> elementwiseOperators();
std::vector<Operator> indexingOperators();
std::vector<Operator> loopOperators();
std::vector<Operator> lossOperators();
std::vector<Operator> matrixOperators();
std::vector<Operator> ngramOperators();
std::vector<Operator> normalizationOperators();
std::vector<Operator> orderOperators();
std::vector<Operator> packedOperators();
std::vector<Operator> padOperators();
std::vector<Operator> poolOperators();
std::vector<Operator> productOperators();
std::vector<Operator> quantizationOperators();
std::vector<Operator> randomOperators();
std::vector<Operator> recurrentOperators();
std::vector<Operator> reductionOperators();
std::vector<Operator> resizeOperators();
std::vector<Operator> samplingOperators();
std::vector<Operator> scanOperators();
std::vector<Operator> scatterOperators();
std::vector<Operator> selectionOperators();
std::vector<Operator> sequenceOperators();
std::vector<Operator> shapeOperators();
std::vector<Operator> signalOperators();
std::vector<Operator> sourceOperators();
std::vector<Operator> stateOperators();

/// Null if there is none for the node's name and opset.
const Operator *findOperator(const Node &node);
/// Why `node` cannot be imported, as the rest of a sentence that starts with it.
std::optional<std::string> findProblem(const Node &node);

/// Imports a node that has passed `findProblem`.
Expected<Results> importOperator(const Call &call);

/// `stored` must have a supported type. An encoded tensor gives its codes.
Expected<Value> importTensor(GraphBuilder &graph, const StoredTensor &stored);

} // namespace tw::onnx
