// Norms, for floats. Channels are axis 1. Statistics are at least f32, and a variance is the mean
// of centred squares.

#pragma once

#include "ir/frontend/builder/Formula.h"

namespace tw {

/// The axes stay, with size 1.
struct Moments {
  Formula mean, centered, variance;
};
Moments momentsOf(const Formula &input, ArrayRef<int64_t> axes);

struct Normalized {
  Value result;
  /// These two are f32 for a 16-bit input.
  Value mean;
  /// `sqrt(variance + epsilon)`
  Value deviation;
};
/// `scale` and `bias` broadcast to the input. Either may be null.
Expected<Normalized> layerNorm(GraphBuilder &graph, Value input, Value scale, Value bias,
                               ArrayRef<int64_t> axes, double epsilon);

/// `sqrt(mean(x * x) + epsilon)`, which an RMS norm divides by.
Formula rootMeanSquare(const Formula &input, ArrayRef<int64_t> axes, double epsilon);
/// `scale` broadcasts to the input, and gives the result its element type.
Expected<Value> rmsNorm(GraphBuilder &graph, Value input, Value scale, ArrayRef<int64_t> axes,
                        double epsilon);

/// Normalises each of the `groups` runs of channels of each sample. `scale` and `bias` have an
/// element for each channel.
Expected<Value> groupNorm(GraphBuilder &graph, Value input, Value scale, Value bias,
                          const Expr &groups, const Expr &channelsInGroup, double epsilon);

/// A batch norm by given statistics, in the type of `input`. The others are f32 or f64, and
/// broadcast to it.
Formula batchNorm(const Formula &input, const Formula &scale, const Formula &bias,
                  const Formula &mean, const Formula &variance, double epsilon);
/// The same by the batch's own, in their type.
Formula batchNorm(const Moments &batch, const Formula &scale, const Formula &bias, double epsilon);

/// `input` over its L1 or L2 norm along `axis`, or zeros where that is zero.
Expected<Value> lpNorm(GraphBuilder &graph, Value input, int64_t axis, bool isL2);

} // namespace tw
