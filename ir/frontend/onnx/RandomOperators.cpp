// Operators whose results are random.

#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/builder/Random.h"
#include "ir/frontend/onnx/ImportState.h"
#include "ir/frontend/onnx/Operator.h"

#include <bit>

namespace tw::onnx {
namespace {

/// A node with a seed has the same sequence in every process, and in every node of that seed. The
/// steps of an unrolled loop import one node several times, and each gets another stream.
Expected<RandomBits> bitsOf(const Call &call, ArrayRef<Expr> shape) {
  const Attribute *seed = call.node.find("seed");
  uint64_t stream = 2 * call.state->randomNodes++;
  if (seed) {
    uint64_t number = seed->kind == Attribute::Int ? static_cast<uint64_t>(seed->integer)
                                                   : std::bit_cast<uint32_t>(seed->real);
    stream = 1 + 2 * (number + (call.state->timesImported[&call.node]++ << 32));
  }
  return RandomBits(call.graph, TW_TRY(call.graph.draw(seed != nullptr)), stream, shape);
}

template <bool IsNormal>
Formula importRandom(const Call &call) {
  bool isLike = call.input(0) != nullptr;
  Shape shape = isLike ? Shape(call.shape()) : TW_TRY(call.list("shape", 0));
  DType dtype = call.elementType("dtype", isLike ? call.dtype() : DType::F32);
  if (!isFloat(dtype))
    return invalid("is not defined on {}", nameOf(dtype));
  RandomBits bits = TW_TRY(bitsOf(call, shape));
  DType real = realTypeFor(dtype);
  if (IsNormal)
    return (bits.normal(real) * call.real("scale", 1) + call.real("mean", 0)).to(dtype);
  double low = call.real("low", 0);
  return (bits.uniform(real) * (call.real("high", 1) - low) + low).to(dtype);
}

Formula importBernoulli(const Call &call) {
  Formula chance = TW_TRY(bitsOf(call, call.shape())).uniform(realTypeFor(call.dtype()));
  return (chance < call.operand(0).real()).to(call.elementType("dtype", call.dtype()));
}

/// A sample is the number of classes whose share of the whole lies below a random point.
Formula importMultinomial(const Call &call) {
  TW_TRY(checkRank(call.input(0), 2, "the input"));
  const Expr &classes = call.shape()[1];
  int64_t samples = call.integer("sample_size", 1);
  DType dtype = call.elementType("dtype", DType::I32);
  if (dtype != DType::I32 && dtype != DType::I64)
    return invalid("gives i32 or i64, not {}", nameOf(dtype));
  if (samples < 0 || !call.graph.assume().atMost(1, classes))
    return invalid("cannot draw {} samples from {} classes", samples, classes.str());
  Formula logits = call.operand(0).real().insertAxes(1);
  Formula ends = exp(logits - logits.reduce(Fn::Max, 2))
                     .then(&GraphBuilder::scan, Fn::Add, 2, /*isExclusive=*/false);
  Formula total = ends.slice(2, classes - 1, 1);
  RandomBits bits = TW_TRY(bitsOf(call, {call.shape()[0], samples, 1}));
  // The second test keeps a point that rounds up to the total out of classes with no chance.
  Formula isPassed = (ends <= bits.uniform(realTypeFor(call.dtype())) * total) & (ends < total);
  return isPassed.to(dtype).sum(2).dropAxes(2);
}

/// Outside training it passes its input on. The mask is a bool from opset 10 on.
Expected<Results> importDropout(const Call &call) {
  GraphBuilder &graph = call.graph;
  DType maskType = call.node.opset < 10 ? call.dtype() : DType::Bool;
  auto isZero = [&](size_t number) {
    auto numbers = llvm::expectedToOptional(demandNumbers(graph, call.input(number)));
    return numbers && llvm::equal(*numbers, std::array{0.0});
  };
  if (!call.input(2) || isZero(2) || (call.input(1) && isZero(1)))
    return Results({call.input(0), TW_TRY(filled(graph, maskType, 1, call.shape()))});

  DType real = realTypeFor(call.dtype());
  Formula given = call.input(1) ? call.operand(1).reshape({}).to(real) : filled(graph, real, 0.5);
  Formula ratio = select(call.operand(2).to(DType::Bool).reshape({}), given, 0);
  Formula isKept = TW_TRY(bitsOf(call, call.shape())).uniform(real) >= ratio;
  Formula scaled = call.operand(0).to(real) * (1 / (1 - ratio));
  return Results({TW_TRY(select(isKept, scaled, 0).to(call.dtype())), TW_TRY(isKept)});
}

} // namespace

std::vector<Operator> randomOperators() {
  AttributeRule dtype = elementType("dtype");
  AttributeRule seed{"seed", Attribute::Float};
  AttributeRule shape = required({"shape", Attribute::Ints});
  AttributeRule mean{"mean", Attribute::Float};
  AttributeRule scale{"scale", Attribute::Float};
  AttributeRule low{"low", Attribute::Float};
  AttributeRule high{"high", Attribute::Float};
  return {
      {"RandomNormal", firstOpset, 0, importRandom<true>, {dtype, seed, mean, scale, shape}},
      {"RandomNormalLike", firstOpset, 1, importRandom<true>, {dtype, seed, mean, scale}},
      {"RandomUniform", firstOpset, 0, importRandom<false>, {dtype, seed, low, high, shape}},
      {"RandomUniformLike", firstOpset, 1, importRandom<false>, {dtype, seed, low, high}},
      only(isFloat, {"Bernoulli", 15, 1, importBernoulli, {dtype, seed}}),
      only(isFloat, {"Multinomial",
                     firstOpset,
                     1,
                     importMultinomial,
                     {dtype, seed, {"sample_size", Attribute::Int}}}),
      {"Dropout", firstOpset, 1, importDropout, {{"ratio", Attribute::Float}}, {1, 2}},
      {"Dropout", 12, {1, 3}, importDropout, {{"seed", Attribute::Int}}, {1, 2}},
  };
}

} // namespace tw::onnx
