// Operators that resize images.

#include "ir/onnx/Operator.h"

namespace tw::onnx {

std::vector<Operator> resizeOperators() { return {}; }

} // namespace tw::onnx
