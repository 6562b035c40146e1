// How a weight that a kernel reads through a `WeightView` is packed.

#pragma once

#include "ir/analysis/QuantizedWeight.h"
#include "runtime/cpu/Packing.h"

namespace tw {

/// The layout of a view that `canPack`. Its elements are pieces, so the depth of `tile` and the
/// rows of its order count pieces too.
inline rt::PackLayout layoutOf(const WeightView &view, rt::PackLayout::Tile tile) {
  int64_t pieces = view.bits / pieceBitsOf(view);
  rt::PackLayout layout{.elementBits = pieceBitsOf(view),
                        .offset = view.offset * pieces,
                        .k = {view.k.size * pieces, view.k.stride},
                        .n = {view.n.size, view.n.stride * pieces},
                        .tile = std::move(tile)};
  for (WeightView::Axis axis : view.batch)
    layout.batch.push_back({axis.size, axis.stride * pieces});
  return layout;
}

} // namespace tw
