// Norms.

#include "ir/onnx/Operator.h"

namespace tw::onnx {

std::vector<Operator> normalizationOperators() { return {}; }

} // namespace tw::onnx
