// Operators that scan or sort along an axis.

#include "ir/onnx/Operator.h"

namespace tw::onnx {

std::vector<Operator> orderOperators() { return {}; }

} // namespace tw::onnx
