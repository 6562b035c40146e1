// Operators that read images at computed positions.

#include "ir/onnx/Operator.h"

namespace tw::onnx {

std::vector<Operator> samplingOperators() { return {}; }

} // namespace tw::onnx
