// Attention and its rotary embedding.

#include "ir/onnx/Operator.h"

namespace tw::onnx {

std::vector<Operator> attentionOperators() { return {}; }

} // namespace tw::onnx
