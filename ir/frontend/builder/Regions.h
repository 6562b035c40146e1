// Pooling over regions of images, whose corners are data. `images` are `[N, C, H, W]` floats,
// `boxes` are `[R, 4]` floats that hold `x1, y1, x2, y2` in pixels, and `imageOfBox` is `[R]` i64.
// The result is `[R, C, bins[0], bins[1]]`.

#pragma once

#include "ir/frontend/builder/Formula.h"

namespace tw {

struct Regions {
  Value images, boxes, imageOfBox;
  std::array<int64_t, 2> bins;
};

struct RegionSampling {
  /// `Fn::Add` for the mean of a bin's samples, or `Fn::Max` for the largest weighted pixel in any.
  Fn fn;
  /// The samples along each side of a bin, or 0 for about one a pixel.
  int64_t samples;
  /// A box that is smaller grows to this size.
  double leastSize;
};

/// Each bin pools a grid of bilinear samples.
Expected<Value> alignRegions(GraphBuilder &graph, const Regions &regions,
                             const RegionSampling &sampling);

/// Each bin is the maximum of the pixels that it touches, or 0 if there are none. The corners are
/// rounded to pixels, and both belong to the box.
Expected<Value> maxOverRegions(GraphBuilder &graph, const Regions &regions);

} // namespace tw
