// Tells the user why a model cannot be compiled, and what can be done.

#pragma once

#include "ir/frontend/onnx/ModelData.h"

namespace tw::onnx {

/// Why the operator `op`, which has no row in the table, is refused. Nothing if it is not known.
std::optional<StringRef> reasonToRefuse(StringRef op);

/// The error has a line for each cause, which names the first node or tensor that has it and counts
/// them. If a part of the model can be compiled, a last line names its tensors.
Error checkSupport(const Graph &graph);

} // namespace tw::onnx
