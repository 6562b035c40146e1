// Bit.

#include "ir/onnx/Operator.h"

namespace tw::onnx {

std::vector<Operator> bitOperators() { return {}; }

} // namespace tw::onnx
