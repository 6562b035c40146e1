// Operators that make a tensor from attributes and shapes, without reading another's elements.

#include "ir/frontend/builder/Checks.h"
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
  Shape shape = TW_TRY(call.graph.known().demandElements(call.input(0)));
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

Expected<Value> integerRange(const Call &call, const Expr &start, const Expr &limit,
                             const Expr &delta) {
  int64_t step = TW_TRY(demandSize(saturate(delta)));
  if (step == 0)
    return invalid("the step is 0");
  for (const Expr &operand : {start, limit, delta})
    if (saturate(operand) != operand)
      return invalid("{} is too large for a range", operand.str());
  Expr extent = call.graph.assume().limitBelow(step > 0 ? limit - start : start - limit, 0,
                                               Assumptions::Limit::MayBeReached);
  return call.graph.iota(call.dtype(), start + Expr::index(0) * step,
                         ceilDiv(extent, std::abs(step)));
}

Expected<Value> realRange(const Call &call, double start, double limit, double delta) {
  double count = std::max(std::ceil((limit - start) / delta), 0.0);
  if (delta == 0 || std::isnan(count) || count >= static_cast<double>(beyondAnySize))
    return invalid("cannot count from {} to {} in steps of {}", start, limit, delta);
  DType dtype = call.dtype();
  Formula steps = positions(call.graph, static_cast<int64_t>(count), 0, arithmeticTypeOf(dtype));
  return (steps * delta + start).to(dtype);
}

Expected<Value> importRange(const Call &call) {
  DType dtype = call.dtype();
  for (Value input : call.inputs)
    if (dtypeOf(input) != dtype || typeOf(input).getNumElements() != 1)
      return invalid("needs three scalars of one type, but has {}", typeOf(input).str());
  TW_TRY(call.graph.known().demand(call.inputs));
  Shape integers;
  SmallVector<double> reals;
  for (Value input : call.inputs) {
    if (isFloat(dtype))
      reals.append(TW_TRY(demandNumbers(call.graph, input)));
    else
      integers.append(TW_TRY(call.graph.known().demandElements(input)));
  }
  return isFloat(dtype) ? realRange(call, reals[0], reals[1], reals[2])
                        : integerRange(call, integers[0], integers[1], integers[2]);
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
