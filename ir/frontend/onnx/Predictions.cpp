#include "ir/frontend/onnx/Predictions.h"

#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/builder/Layers.h"
#include "ir/frontend/builder/MathFunctions.h"
#include "ir/frontend/builder/Reductions.h"

#include <numbers>

namespace tw::onnx {

ArrayRef<float> realsOf(const Call &call, StringRef attribute) {
  const Attribute *found = call.node.find(attribute);
  return found ? ArrayRef(found->reals) : ArrayRef<float>();
}

Formula tableOf(const Call &call, StringRef attribute) {
  const Attribute *found = call.node.find(attribute);
  if (!found)
    return invalid("needs the attribute \"{}\"", attribute);
  if (found->kind == Attribute::Tensor)
    return {call.graph, importTensor(call.graph, found->tensor)};
  return found->kind == Attribute::Ints ? vectorOf<int64_t>(call.graph, DType::I64, found->integers)
                                        : vectorOf<float>(call.graph, DType::F32, found->reals);
}

Formula tableOf(const Call &call, StringRef attribute, ArrayRef<int64_t> shape) {
  ArrayRef<float> numbers = realsOf(call, attribute);
  uint64_t count = 1;
  for (int64_t size : shape)
    count = llvm::SaturatingMultiply<uint64_t>(count, size);
  if (count == 0 || count != numbers.size())
    return invalid("needs {} numbers as \"{}\", not {}", fmt::join(shape, " x "), attribute,
                   numbers.size());
  return {call.graph,
          call.graph.constant(TW_TRY(Tensor::copyOf(DType::F32, shape, numbers.data())))};
}

Formula rowsOf(const Call &call, DType dtype) {
  if (call.rank() == 1)
    return call.operand(0).to(dtype).insertAxes(0);
  TW_TRY(checkRank(call.input(0), 2, "a batch of rows"));
  return call.operand(0).to(dtype);
}

static constexpr std::array<StringRef, 5> transformNames{"NONE", "SOFTMAX", "LOGISTIC",
                                                         "SOFTMAX_ZERO", "PROBIT"};

AttributeRule transformRule() {
  return choice("post_transform", {transformNames.begin(), transformNames.end()});
}

Transform transformOf(const Call &call) {
  return static_cast<Transform>(llvm::find(transformNames, call.text("post_transform", "NONE")) -
                                transformNames.begin());
}

/// The normal distribution's quantile, from Winitzki's approximation of the inverse error function.
/// It is good to about 0.2%, and is what ONNX Runtime and ONNX's reference both compute.
static Formula probit(const Formula &probability) {
  constexpr double a = 0.147;
  Formula x = probability * 2 - 1;
  Formula logarithm = log((1 - x) * (1 + x));
  Formula middle = logarithm * 0.5 + 2 / (std::numbers::pi * a);
  return sign(x) * sqrt(max(sqrt(square(middle) - logarithm / a) - middle, 0)) *
         std::numbers::sqrt2;
}

/// A softmax in which a score of zero takes no part.
static Formula softmaxOfNonzero(const Formula &scores) {
  constexpr double zero = 1e-7; // ONNX Runtime's bound.
  return select(abs(scores) <= zero, -infinity, scores).then(softmax, ArrayRef<int64_t>(1));
}

Formula transformed(const Formula &scores, Transform transform) {
  if (transform == Transform::Probit)
    return probit(scores);
  if (transform == Transform::None || shapeOf(TW_TRY(scores))[1] == 1)
    return scores;
  if (transform == Transform::Logistic)
    return sigmoid(scores);
  return transform == Transform::Softmax ? scores.then(softmax, ArrayRef<int64_t>(1))
                                         : softmaxOfNonzero(scores);
}

Formula forBothClasses(const Formula &score, Score kind, Transform transform) {
  if (transform == Transform::Probit)
    return invalid("is not supported with PROBIT on one score for two classes");
  if (transform == Transform::Logistic)
    return sigmoid(Formula::concat({-score, score}, 1));
  return Formula::concat({kind == Score::Probability ? 1 - score : -score, score}, 1);
}

Classes::Classes(const Call &call, StringRef attribute) : call(call), attribute(attribute) {
  const Attribute *texts = call.node.find("classlabels_strings");
  if (texts && !texts->texts.empty()) {
    count = std::ssize(texts->texts);
    this->attribute = "";
  } else {
    count = std::ssize(call.integers(attribute));
  }
}

Expected<Results> Classes::label(const Formula &numbers, const Formula &scores) const {
  Value labels =
      attribute.empty() ? Value() : TW_TRY(tableOf(call, attribute).take(numbers.dropAxes(1), 0));
  return Results({labels, TW_TRY(scores.to(DType::F32))});
}

Expected<Results> Classes::elect(const Formula &votes, const Formula &scores) const {
  const Expr &columns = shapeOf(TW_TRY(votes))[1];
  if (columns != count || count == 0)
    return invalid("has {} labels for {} classes", count, columns.str());
  return label(votes.then(positionOfExtreme, Fn::Max, 1, Tie::First), scores);
}

Expected<Results> Classes::decide(const Formula &isSecond, const Formula &scores) const {
  if (count != 2)
    return invalid("has {} labels for 2 classes", count);
  return label(isSecond.to(DType::I64), scores);
}

} // namespace tw::onnx
