// Pools.

#include "ir/onnx/Operator.h"

namespace tw::onnx {

std::vector<Operator> poolOperators() { return {}; }

} // namespace tw::onnx
