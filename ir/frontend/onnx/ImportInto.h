// An ONNX model as a part of a graph that someone else is building.

#pragma once

#include "ir/frontend/builder/GraphBuilder.h"
#include "ir/frontend/onnx/Importer.h"

namespace tw::onnx {

/// Adds the model's ops to `graph`, and gives its outputs. `given` has a value for every input, and
/// for any initializers that are to be replaced.
Expected<SmallVector<Value>> importInto(GraphBuilder &graph, const Model &model,
                                        const llvm::StringMap<Value> &given);

} // namespace tw::onnx
