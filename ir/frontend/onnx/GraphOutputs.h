// Changes to what a graph gives, which are made before its operators are checked.

#pragma once

#include "ir/frontend/onnx/ModelData.h"

namespace tw::onnx {

/// The node's inputs, and every name that its subgraphs use, which includes what they capture.
SmallVector<StringRef> namesUsedBy(const Node &node);

/// An output that is a ZipMap's list of maps becomes the tensor of its scores. The labels become a
/// further output, whose name ends in "_labels".
void unzipOutputs(Graph &graph);

/// Makes `names`, which may be any tensors of the main graph, the only outputs. It drops the nodes,
/// inputs, initializers and refusals that those do not need.
Error selectOutputs(Graph &graph, ArrayRef<std::string> names);

} // namespace tw::onnx
