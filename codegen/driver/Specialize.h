// Fixing dimensions and inputs of a module that came from IR text. For an ONNX model the importer
// does this itself.

#pragma once

#include "codegen/driver/Source.h"

namespace tw {

/// Rewrites a verified module, at any point of the pipeline, into another one.
Error specialize(ModuleOp module, const Specialization &fixed);

} // namespace tw
