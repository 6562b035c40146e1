// Makes a decoder pick its next token itself, on its own device.

#pragma once

#include "ir/dialect/Context.h"

namespace tw {

/// Replaces the logits by the token after the last position, and keeps only the outputs that are
/// caches beside it. runtime/generation/Sampler.h has the new inputs.
Expected<mlir::OwningOpRef<ModuleOp>> withSampler(mlir::OwningOpRef<ModuleOp> decoder);

} // namespace tw
