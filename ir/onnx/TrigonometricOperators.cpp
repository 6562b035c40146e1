// Trigonometric.

#include "ir/onnx/Operator.h"

namespace tw::onnx {

std::vector<Operator> trigonometricOperators() { return {}; }

} // namespace tw::onnx
