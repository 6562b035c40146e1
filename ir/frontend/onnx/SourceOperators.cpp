// Operators that make a tensor from attributes and shapes, without reading another's elements.

#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/builder/Selection.h"
#include "ir/frontend/onnx/Encodings.h"
#include "ir/frontend/onnx/Operator.h"

#include <cmath>

namespace tw::onnx {
namespace {

Expected<Results> importConstant(const Call &call) {
  if (call.node.attributes.size() != 1)
    return invalid("needs exactly one attribute, but has {}", call.node.attributes.size());
  const Attribute &value = call.node.attributes.front();
  auto copy = [&](DType dtype, ArrayRef<int64_t> shape, const void *elements) -> Expected<Results> {
    return call.graph.constant(TW_TRY(Tensor::copyOf(dtype, shape, elements)));
  };
  switch (value.kind) {
  case Attribute::Float:
    return copy(DType::F32, {}, &value.real);
  case Attribute::Floats:
    return copy(DType::F32, std::ssize(value.reals), value.reals.data());
  case Attribute::Int:
    return copy(DType::I64, {}, &value.integer);
  case Attribute::Ints:
    return copy(DType::I64, std::ssize(value.integers), value.integers.data());
  default:
    return Results(TW_TRY(importTensor(call.graph, value.tensor)), value.tensor.type().encoding);
  }
}

Expected<Results> importConstantOfShape(const Call &call) {
  const Attribute *attribute = call.node.find("value");
  Value value = attribute ? TW_TRY(importTensor(call.graph, attribute->tensor))
                          : call.graph.scalar(DType::F32, 0);
  if (typeOf(value).getNumElements() != 1)
    return invalid("needs one element as its value, not {}", typeOf(value).str());
  Tensor element = TW_TRY(call.graph.known().demandTensor(value));
  Shape shape = TW_TRY(call.graph.measureSizes(call.input(0)));
  return Results(TW_TRY(call.graph.fill(element, shape)),
                 attribute ? attribute->tensor.type().encoding : nullptr);
}

Expected<Value> importShape(const Call &call) {
  int64_t rank = call.rank();
  auto clamp = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  int64_t end = clamp(call.integer("end", rank));
  int64_t start = std::min(clamp(call.integer("start")), end);
  return call.graph.vector(call.shape().slice(start, end - start));
}

Expected<Value> importSize(const Call &call) {
  return call.graph.iota(DType::I64, typeOf(call.input(0)).getNumElements(), {});
}

Formula importEyeLike(const Call &call) {
  if (call.rank() != 2)
    return invalid("needs a matrix, not {}", typeOf(call.input(0)).str());
  DType dtype = call.elementType("dtype", call.dtype());
  Formula diagonal(call.graph,
                   call.graph.iota(DType::I64, Expr::index(1) - Expr::index(0), call.shape()));
  return (diagonal == call.integer("k")).to(dtype);
}

/// The number of elements from `start` up to `limit`.
Expected<Expr> countOfRange(GraphBuilder &graph, const Expr &start, const Expr &limit,
                            const Expr &step) {
  for (const Expr &operand : {start, limit, step})
    if (saturate(operand) != operand)
      return invalid("{} is too large for a range", operand.str());
  if (!graph.assume().because("a step that is not 0").atMost(1, max(step, -step)))
    return invalid("the step is 0");
  std::optional<int64_t> fixed = step.asConstant();
  if (!fixed)
    return graph.asSize(max(-floorDiv(start - limit, step), 0));
  Expr extent = *fixed > 0 ? limit - start : start - limit;
  if (graph.assume().data.areIn(extent, DataSizes::NegativePart))
    extent = graph.named(extent);
  extent = graph.assume().limitBelow(extent, 0, Assumptions::Limit::MayBeReached);
  return graph.asSize(ceilDiv(extent, std::abs(*fixed)));
}

Formula integerRange(const Call &call, const Expr &start, const Expr &limit, const Expr &step) {
  GraphBuilder &graph = call.graph;
  Expr count = TW_TRY(countOfRange(graph, start, limit, step));
  return {graph, graph.iota(call.dtype(), start + Expr::index(0) * step, count)};
}

/// A float scalar that is a whole number, or an integer that was cast.
std::optional<Expr> wholeNumberIn(GraphBuilder &graph, Value value) {
  // f32 holds every integer up to this.
  constexpr double mostExact = 1 << 24;
  if (auto numbers = llvm::expectedToOptional(demandNumbers(graph, value))) {
    double number = numbers->front();
    if (number != std::floor(number) || std::abs(number) > mostExact)
      return std::nullopt;
    return static_cast<int64_t>(number);
  }
  MapOp cast = definedByMap(stripReshapes(value), Fn::Cast);
  if (!cast || sizeOf(dtypeOf(value)) < sizeOf(DType::F32))
    return std::nullopt;
  Value source = cast.getInputs().front();
  auto elements = llvm::expectedToOptional(graph.measure(source));
  if (!elements || !graph.assume().guessAtMost(max(elements->front(), -elements->front()),
                                               static_cast<int64_t>(mostExact)))
    return std::nullopt;
  return elements->front();
}

Formula realRange(const Call &call) {
  GraphBuilder &graph = call.graph;
  auto scalar = [&](size_t number, DType dtype) {
    return call.operand(number).reshape({}).to(dtype);
  };
  // A count of whole numbers keeps its relation to the sizes that it comes from.
  Shape whole;
  for (Value input : call.inputs)
    if (std::optional<Expr> number = wholeNumberIn(graph, input))
      whole.push_back(*number);
  Expr count;
  if (whole.size() == call.inputs.size()) {
    count = TW_TRY(countOfRange(graph, whole[0], whole[1], whole[2]));
  } else {
    Formula steps = ceil((scalar(1, DType::F64) - scalar(0, DType::F64)) / scalar(2, DType::F64));
    Formula isCountable =
        (scalar(2, DType::F64) != 0) & (steps < static_cast<double>(beyondAnySize));
    TW_TRY(require(graph, isCountable, "a step that is not 0, and a finite number of steps"));
    count = TW_TRY(graph.measureSizes(TW_TRY(select(isCountable, max(steps, 0), 0).to(DType::I64))))
                .front();
  }
  DType real = arithmeticTypeOf(call.dtype());
  return (positions(graph, count, 0, real) * scalar(2, real) + scalar(0, real)).to(call.dtype());
}

Formula importRange(const Call &call) {
  DType dtype = call.dtype();
  for (Value input : call.inputs)
    if (dtypeOf(input) != dtype || typeOf(input).getNumElements() != 1)
      return invalid("needs three scalars of one type, but has {}", typeOf(input).str());
  if (isFloat(dtype))
    return realRange(call);
  Shape integers;
  for (Value input : call.inputs)
    integers.append(TW_TRY(call.graph.measure(input)));
  return integerRange(call, integers[0], integers[1], integers[2]);
}

} // namespace

std::vector<Operator> sourceOperators() {
  return {
      {"Constant",
       firstOpset,
       0,
       importConstant,
       {{"value", Attribute::Tensor},
        {"value_float", Attribute::Float},
        {"value_floats", Attribute::Floats},
        {"value_int", Attribute::Int},
        {"value_ints", Attribute::Ints}}},
      {"ConstantOfShape", 9, 1, importConstantOfShape, {{"value", Attribute::Tensor}}},
      {"EyeLike", 9, 1, importEyeLike, {elementType("dtype"), {"k", Attribute::Int}}},
      {"Range", 11, 3, importRange, {since(27, elementType("stash_type"))}},
      {"Shape", firstOpset, 1, importShape},
      withEncodings(
          {"Shape", 15, 1, importShape, {{"start", Attribute::Int}, {"end", Attribute::Int}}}),
      withEncodings({"Size", firstOpset, 1, importSize}),
  };
}

} // namespace tw::onnx
