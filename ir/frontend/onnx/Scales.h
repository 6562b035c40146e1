// Reads the scales and zero points among a node's inputs, checks them, and gives them shapes that
// broadcast to their tensors. `role` names an input in an error: "the scale of B".

#pragma once

#include "ir/frontend/builder/Quantization.h"
#include "ir/frontend/onnx/Encodings.h"
#include "ir/frontend/onnx/Operator.h"

namespace tw::onnx {

/// The input, decoded if it holds the codes of a float.
Formula numbersIn(const Call &call, size_t number);
/// The element type that an attribute names, or `fallback` if it is absent or 0.
ElementType typeIn(const Call &call, StringRef attribute, ElementType fallback);
/// From the attributes "saturate" and "round_mode".
Rounding roundingOf(const Call &call);

/// A scale, and a zero point if there is one.
struct Scaling {
  /// Applies `step` to both.
  Scaling map(llvm::function_ref<Formula(const Formula &)> step) const {
    return {step(scale), zero ? std::optional(step(*zero)) : std::nullopt};
  }

  Formula scale;
  std::optional<Formula> zero;
};

/// The input, which must hold floats.
Formula scaleIn(const Call &call, size_t number, StringRef role);
/// The input, if it is there. It must have the element type `type`.
std::optional<Formula> zeroIn(const Call &call, size_t number, ElementType type, StringRef role);
/// The inputs `scale` and `zero`, for a tensor of `type` that is called `tensor`.
Scaling scalingIn(const Call &call, size_t scale, size_t zero, ElementType type, StringRef tensor);
/// The same as scalars. Each input must have one element.
Scaling perTensor(const Call &call, size_t scale, size_t zero, ElementType type, StringRef tensor);

/// One element as a scalar, or a vector of `count` along an axis that `trailingAxes` axes follow.
Formula perTensorOrAxis(const Formula &parameter, const Expr &count, int64_t trailingAxes,
                        StringRef role);

enum class Side : uint8_t { Left, Right };
/// A parameter of a product's whole operand, or of each row on the left or column on the right.
Formula perLine(const Formula &parameter, Value matrix, Side side, StringRef role);
/// The input `matrix` less the zero points in the input `zero`, as i32.
Formula centeredMatrix(const Call &call, size_t matrix, size_t zero, Side side);

/// A tensor that has a scale for each block of elements along one axis. Where the blocks are whole,
/// that axis is split in two, and the scales broadcast along the second.
class Blocking {
public:
  /// `axis` counts from the front, and `size` is positive.
  Blocking(ArrayRef<Expr> shape, int64_t axis, int64_t size);

  /// The shape of the scales as a file has them.
  Shape scaleShape() const;
  Formula split(const Formula &tensor) const;
  /// A parameter of `scaleShape`, or a scalar, in a shape that broadcasts to what `split` gives.
  Formula spread(const Formula &parameter) const;
  /// The inverse of `split`.
  Formula join(const Formula &tensor) const { return tensor.reshape(shape); }

private:
  Shape shape;
  int64_t axis, size;
  Expr count;
  bool splits;
};

/// `(codes - zero) * scale` as `dtype`, for the codes of an integer or of a float.
Formula dequantizedAs(const Formula &codes, const Encoding *encoding, const Scaling &scaling,
                      DType dtype);
/// The codes of `type` that are nearest to `steps + zero`.
Formula quantizedAs(const Formula &steps, const std::optional<Formula> &zero, ElementType type,
                    const Rounding &rounding = {});

} // namespace tw::onnx
