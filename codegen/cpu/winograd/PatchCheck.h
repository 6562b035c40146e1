// Decides, from a patch's pixels, whether Winograd's method is as good there as the plain sum.

#pragma once

#include "codegen/cpu/Iteration.h"
#include "codegen/cpu/winograd/Transforms.h"

namespace tw::cpu::winograd {

/// The 6 by 6 pixels that a patch reads. Past the image's edge they repeat the last ones.
struct Pixels {
  /// The first of a pixel's channels, which lie side by side.
  std::function<Ptr(Val row, Val column)> at;
  Span channels;
  /// How many of the patch's 4 by 4 windows are within the image.
  Val rows, columns;
};

/// Writes how much each channel counts in a result: the sum of the squares of its weights in the
/// first filters, over the largest such sum. `weightsAt` gives those filters' weights at a depth.
void measureChannels(Ptr scales, int64_t channels, llvm::function_ref<Ptr(Val)> weightsAt);

/// The method mixes all pixels of a patch into each result. So it is used only where
/// - every value is finite, and no square overflows or vanishes;
/// - its expected error is under twice that of the plain sum, and small beside each window's own
///   pixels, so that a window of zeros gives zeros and an outlier stays within its reach;
/// - the pixels do not repeat as in flat, striped or chequered regions, where equal windows must
///   give equal results.
class PatchCheck {
public:
  /// The method's sums run over `blockK` channels at a time.
  PatchCheck(const Pixels &pixels, Ptr scales, int64_t channels, int64_t blockK, int64_t lanes);

  /// False if the pixels alone rule the method out.
  Val isPromising() const { return promising; }
  /// Takes note of one row of a vector of channels' transformed points.
  void addPoints(const Lanes &range, Val row, ArrayRef<Val> points) const;
  /// The verdict, once all points have been added.
  Val isSafe() const;

private:
  Ptr measurePixels(const Pixels &pixels);
  Val shareOfNonZeros(const Pixels &pixels) const;
  Val scalesOf(const Lanes &range) const;

  Emitter &e;
  Ptr scales;
  int64_t channels, blockK, lanes;
  // An energy is a sum of squares, each times the scale of its channel. `spectrum` weighs each
  // point's by what its error is amplified by.
  Var patchEnergy, spectrum;
  /// The most energy that any pixel has in the channels of each lane.
  Var strongestLane;
  Val weakestWindow, plainVariance, promising;
};

} // namespace tw::cpu::winograd
