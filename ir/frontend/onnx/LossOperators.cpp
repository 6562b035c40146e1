// The losses of classifiers.

#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/builder/Layers.h"
#include "ir/frontend/onnx/Operator.h"

namespace tw::onnx {
namespace {

/// `logits` are logarithms of probabilities, in the first input's shape `[N, classes, ...]`.
Formula likelihoodLoss(const Call &call, const Formula &logits) {
  TW_TRY(checkRankAtLeast(call.input(0), 2, "the scores"));
  if (!isSignedInteger(dtypeOf(call.input(1))))
    return invalid("needs signed integers as labels, not {}", typeOf(call.input(1)).str());
  DType dtype = call.dtype();
  Shape shape(call.shape());
  Expr classes = shape[1];
  shape.erase(shape.begin() + 1);
  Formula labels = shaped(call.graph, call.input(1), shape, "the labels").to(DType::I64);

  // An ignored label need not be a class, and its score need not be finite.
  Formula isIgnored = filled(call.graph, DType::Bool, 0);
  if (call.node.find("ignore_index"))
    isIgnored = labels == call.integer("ignore_index");
  labels = select(isIgnored, 0, labels);
  Formula weights = call.input(2)
                        ? shaped(call.graph, call.input(2), classes, "the weights").take(labels, 0)
                        : filled(call.graph, dtype, 1, shape);
  Formula scores = logits.pick(1, labels.insertAxes(1)).dropAxes(1);
  Formula losses = select(isIgnored, 0, -scores.real() * weights.real());

  StringRef reduction = call.text("reduction", "mean");
  if (reduction == "none")
    return losses.to(dtype);
  auto all = llvm::to_vector(llvm::seq(call.rank() - 1));
  Formula total = losses.sum(all);
  if (reduction == "mean")
    total = total / select(isIgnored, 0, weights.real()).sum(all);
  return total.reshape({}).to(dtype);
}

Expected<Value> importNegativeLogLikelihoodLoss(const Call &call) {
  return likelihoodLoss(call, call.operand(0));
}

Expected<Results> importSoftmaxCrossEntropyLoss(const Call &call) {
  Formula logits = call.operand(0).real().then(logSoftmax, ArrayRef<int64_t>(1));
  return Results({TW_TRY(likelihoodLoss(call, logits)), TW_TRY(logits.to(call.dtype()))});
}

} // namespace

std::vector<Operator> lossOperators() {
  std::vector<AttributeRule> attributes{{"ignore_index", Attribute::Int},
                                        choice("reduction", {"none", "sum", "mean"})};
  return {
      only(isFloat,
           {"NegativeLogLikelihoodLoss", 12, {2, 3}, importNegativeLogLikelihoodLoss, attributes}),
      only(isFloat, {"SoftmaxCrossEntropyLoss",
                     12,
                     {2, 3},
                     importSoftmaxCrossEntropyLoss,
                     attributes,
                     {1, 2}}),
  };
}

} // namespace tw::onnx
