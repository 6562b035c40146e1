// Convolution and pooling on `[N, C, ...]` tensors, whose further axes are called spatial.

#pragma once

#include "ir/frontend/builder/GraphBuilder.h"

namespace tw {

/// How windows move along one spatial axis.
struct Slide {
  /// For a stride, a dilation, a padding or the taps. Products of two cannot overflow.
  static constexpr int64_t highestNumber = 1 << 30;

  Expr taps;
  int64_t stride = 1, dilation = 1;
  /// The padding.
  Expr before = 0, after = 0;
  /// Whether a last window may hang over the padding's end, if it starts before that padding.
  bool roundsUp = false;

  /// From the first tap to the last.
  Expr reach() const { return (taps - 1) * dilation + 1; }
  Expr windowsIn(const Expr &size) const;
  /// Shares `total` between `before` and `after`.
  void spread(const Expr &total, bool extraGoesAfter);
};

/// For moving the channels past the spatial axes: `first`, `count` axes from `start` on, and
/// `last`.
SmallVector<int64_t> axisOrder(ArrayRef<int64_t> first, size_t start, size_t count,
                               ArrayRef<int64_t> last);

/// Each element along `axis`, followed by `step - 1` zeros.
Expected<Value> spreadOut(GraphBuilder &graph, Value input, int64_t axis, int64_t step);

/// `weights` are `[M, C / groups, taps...]`.
Expected<Value> convolve(GraphBuilder &graph, Value input, Value weights, ArrayRef<Slide> slides,
                         int64_t groups);
/// The transpose of `convolve`. `weights` are `[C, M / groups, taps...]`, and the padding is taken
/// off the result.
Expected<Value> convolveTransposed(GraphBuilder &graph, Value input, Value weights,
                                   ArrayRef<Slide> slides, int64_t groups);

Expected<Value> maxPool(GraphBuilder &graph, Value input, ArrayRef<Slide> slides);
/// Where in the flattened input the first largest element of each window is.
Expected<Value> maxPoolIndices(GraphBuilder &graph, Value input, ArrayRef<Slide> slides);
Expected<Value> averagePool(GraphBuilder &graph, Value input, ArrayRef<Slide> slides,
                            bool countsPadding);
/// The p-norm over `axes`, which stay with size 1.
Expected<Value> norm(GraphBuilder &graph, Value input, ArrayRef<int64_t> axes, int64_t p);
/// The p-norm of each window.
Expected<Value> normPool(GraphBuilder &graph, Value input, ArrayRef<Slide> slides, int64_t p);

} // namespace tw
