// What the operators of ai.onnx.ml share: tables in attributes, and the steps from a model's raw
// scores to its probabilities and labels. Where the specification is silent, they do as ONNX
// Runtime.

#pragma once

#include "ir/frontend/onnx/Operator.h"

namespace tw::onnx {

template <typename T>
Formula vectorOf(GraphBuilder &graph, DType dtype, ArrayRef<T> elements) {
  return {graph,
          graph.constant(TW_TRY(Tensor::copyOf(dtype, std::ssize(elements), elements.data())))};
}

/// Empty if the node lacks the attribute.
ArrayRef<float> realsOf(const Call &call, StringRef attribute);
/// An attribute that is a list of numbers or a tensor, as a tensor.
Formula tableOf(const Call &call, StringRef attribute);
/// A list of floats, which must have as many elements as `shape`.
Formula tableOf(const Call &call, StringRef attribute, ArrayRef<int64_t> shape);

/// The first input as `[rows, features]` in `dtype`. A vector is one row.
Formula rowsOf(const Call &call, DType dtype = DType::F32);

/// In the order of TreeEnsemble's numbers.
enum class Transform : uint8_t { None, Softmax, Logistic, SoftmaxZero, Probit };
AttributeRule transformRule();
Transform transformOf(const Call &call);
/// `scores` are `[rows, columns]`. Only the probit applies to a single column.
Formula transformed(const Formula &scores, Transform transform);

/// What a binary classifier's one score is.
enum class Score : uint8_t { Probability, Margin };
/// `[rows, 2]`: the score of the first class, and the given one of the second.
Formula forBothClasses(const Formula &score, Score kind, Transform transform);

/// The classes of a classifier, whose labels are the integers in `attribute` or are text.
class Classes {
public:
  Classes(const Call &call, StringRef attribute);

  int64_t size() const { return count; }
  /// The label of the class with the highest of `votes`, which are `[rows, classes]`, and `scores`.
  /// A label of text is left out.
  Expected<Results> elect(const Formula &votes, const Formula &scores) const;
  /// The same for two classes, where `isSecond` is `[rows, 1]`.
  Expected<Results> decide(const Formula &isSecond, const Formula &scores) const;

private:
  Expected<Results> label(const Formula &numbers, const Formula &scores) const;

  const Call &call;
  StringRef attribute;
  int64_t count = 0;
};

} // namespace tw::onnx
