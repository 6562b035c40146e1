// Reverse-mode differentiation. It adds ordinary ops to the graph that is being built, so they are
// fused like any others, and can be differentiated again.

#pragma once

#include "ir/frontend/builder/GraphBuilder.h"

namespace tw {

/// A new value with the elements of `value`. A gradient with respect to it counts its own uses
/// alone, and not the other uses of `value`.
Value variable(GraphBuilder &graph, Value value);

/// For each of `inputs`, the gradient of the sum of all elements of `outputs`, each weighted by its
/// element of `cotangents`. An output may have a null cotangent if it has a single element, whose
/// weight is then 1. An input may be any value of floats.
Expected<SmallVector<Value>> gradients(GraphBuilder &graph, ArrayRef<Value> outputs,
                                       ArrayRef<Value> cotangents, ArrayRef<Value> inputs);

} // namespace tw
