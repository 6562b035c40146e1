// Judges a computed tensor against a reference.

#pragma once

#include "ir/dialect/Dialect.h"

namespace tw::cli {

/// A float agrees if it is within `absolute + relative * |expected|`. NaN and the infinities agree
/// only with themselves, as do integers.
struct Tolerance {
  /// By default `relativeToleranceOf` the tensors' type.
  std::optional<double> relative;
  /// By default `relative` times the reference's mean magnitude, since the error of a sum follows
  /// the size of its terms and not of its result.
  std::optional<double> absolute;
};

/// For results whose computation rounds to `dtype`.
double relativeToleranceOf(DType dtype);

inline double numberAt(const Tensor &tensor, int64_t offset) {
  return readElement<double>(tensor.dtype, tensor.data.get() + offset * sizeOf(tensor.dtype));
}

/// Of a tensor of floats, without the elements that stand for a mask's "minus infinity".
double meanMagnitude(const Tensor &tensor);

/// How far one tensor is from another of its type and shape, taken as vectors. The errors are
/// infinite if the two differ in an element that is not finite.
struct Distance {
  static Distance between(const Tensor &actual, const Tensor &expected);

  /// The norm of the difference over that of the expected tensor.
  double relativeError = 0;
  double worstError = 0;
  double cosine = 1;
};

/// True if ties can explain the distance of `actual` from `expected`. `flipped` is the result when
/// all of them round the other way.
bool isWithinReachOfTies(const Tensor &actual, const Tensor &expected, const Tensor &flipped);

struct Comparison {
  /// How many elements do not agree.
  int64_t differences = 0;
  /// The offset and the error of the worst element: of those that differ, if any do.
  int64_t worst = 0;
  double error = 0;
};

/// The tensors must have one type and shape.
Comparison compare(const Tensor &actual, const Tensor &expected, Tolerance tolerance);

struct Verdict {
  bool agrees;
  /// "f32[7] agrees, worst error 1e-07", or where and how it differs.
  std::string text;
};

Verdict judge(const Tensor &actual, const Tensor &expected, const Tolerance &tolerance);

bool allAgree(ArrayRef<Tensor> actual, ArrayRef<Tensor> expected, const Tolerance &tolerance);

/// True if `actual` is so near that the rounding errors of a deep model can explain the rest.
bool areNear(ArrayRef<Tensor> actual, ArrayRef<Tensor> expected, const Tolerance &tolerance);

/// Calls `run` a few times. True if it always gives the bits of `first`.
Expected<bool> isRepeatable(ArrayRef<Tensor> first,
                            llvm::function_ref<Expected<SmallVector<Tensor>>()> run);

/// A tensor like `expected` that agrees with it nowhere. As an output's buffer, it shows up the
/// elements that are never written.
Expected<Tensor> poisonFor(const Tensor &expected);

} // namespace tw::cli
