// The mean, softmax and GELU, spelled out as maps and reductions. Fusion finds them again by their
// structure, so the order of the steps is part of the contract. Each computes a 16-bit float in
// f32, and rounds its result.

#pragma once

#include "ir/frontend/builder/GraphBuilder.h"

namespace tw {

/// The axes stay, with size 1.
Expected<Value> mean(GraphBuilder &graph, Value input, ArrayRef<int64_t> axes);

Expected<Value> softmax(GraphBuilder &graph, Value input, ArrayRef<int64_t> axes);
Expected<Value> logSoftmax(GraphBuilder &graph, Value input, ArrayRef<int64_t> axes);

enum class GeluForm : uint8_t { Erf, Tanh };
Expected<Value> gelu(GraphBuilder &graph, Value input, GeluForm form);

} // namespace tw
