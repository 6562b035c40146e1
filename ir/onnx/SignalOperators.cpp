// Fourier transforms and windows.

#include "ir/onnx/Operator.h"

namespace tw::onnx {

std::vector<Operator> signalOperators() { return {}; }

} // namespace tw::onnx
