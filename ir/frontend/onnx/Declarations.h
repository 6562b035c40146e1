// The types and shapes that a file declares for a graph's inputs and outputs.

#pragma once

#include "ir/frontend/onnx/ModelData.h"

namespace tw::onnx {

struct Declaration {
  std::string name;
  bool isTensor = true;
  int64_t elementType = 0;
  std::optional<Shape> shape;
};

/// Of a `ValueInfoProto`. It throws as a `Message` does.
Declaration readDeclaration(StringRef bytes);

/// Gives a name of its own to each dimension that was declared with neither a size nor a name, and
/// to each dimension of an input that shares a placeholder with another.
void nameDimensions(Graph &graph);

} // namespace tw::onnx
