// Activation.

#include "ir/onnx/Operator.h"

namespace tw::onnx {

std::vector<Operator> activationOperators() { return {}; }

} // namespace tw::onnx
