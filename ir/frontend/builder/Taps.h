// Layers whose every element is made from a few elements, its taps, at computed positions:
// interpolation, local sums, and the like.

#pragma once

#include "ir/frontend/builder/Formula.h"

namespace tw {

/// The taps along one axis of the data. Each tensor has a first axis that runs over the taps,
/// followed by all the axes of the result, any of which may have size 1.
struct Taps {
  /// It is within the data even for a tap that does not count.
  Formula index;
  std::optional<Formula> weight;
  /// A tap where this is false reads as zero, whatever the data holds.
  std::optional<Formula> counts;

  /// Moves the taps that lie outside an axis of `size` elements to its ends.
  Taps clamped(const Expr &size) const;
  /// The same, but those taps do not count.
  Taps zeroOutside(const Expr &size) const;
};

/// Gives the data at one index for each axis. The indices may have more axes than the result.
using TapReader = llvm::function_ref<Formula(ArrayRef<Formula> indices)>;

/// Combines the weighted data at each combination of the axes' taps with `Fn::Add` or `Fn::Max`.
Formula foldTaps(Fn fn, ArrayRef<Taps> axes, TapReader read);

/// A position between elements: `whole + fraction`, an i64 and a float from 0 up to 1.
struct Coordinate {
  static Coordinate of(const Formula &position);

  Formula whole, fraction;
};

/// The weight of a neighbour as a function of its distance. It is 0 from `radius` on.
struct Filter {
  static Filter linear();
  /// Keys's cubic, with this slope at distance 1.
  static Filter cubic(double slope);
  /// `factor` times as wide, for which `newRadius` must be enough.
  Filter widened(const Formula &factor, const Expr &newRadius) const;

  Expr radius;
  std::function<Formula(const Formula &distance)> weight;
};

/// The weighted neighbours of `center`, which has all the axes of the result. They may lie outside
/// the data.
Taps tapsAround(GraphBuilder &graph, const Coordinate &center, const Filter &filter);

} // namespace tw
