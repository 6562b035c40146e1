// Ways to write elements into a tensor: the mirrors of Indexing.h. `fn` combines an update with its
// element; without one, the last update wins.

#pragma once

#include "ir/frontend/builder/GraphBuilder.h"

namespace tw {

/// Each index replaces the coordinate of its own position along `axis`. `indices` broadcasts to
/// `updates`.
Expected<Value> putAlongAxis(GraphBuilder &graph, Value data, Value indices, Value updates,
                             int64_t axis, std::optional<Fn> fn = {});
/// The last axis of `indices` holds coordinates for the first axes of `data`.
Expected<Value> putAtCoordinates(GraphBuilder &graph, Value data, Value indices, Value updates,
                                 std::optional<Fn> fn = {});

} // namespace tw
