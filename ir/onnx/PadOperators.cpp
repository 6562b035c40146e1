// Operators that pad and crop.

#include "ir/onnx/Operator.h"

namespace tw::onnx {

std::vector<Operator> padOperators() { return {}; }

} // namespace tw::onnx
