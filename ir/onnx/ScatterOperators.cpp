// Operators that write at positions that other tensors give.

#include "ir/onnx/Operator.h"

namespace tw::onnx {

std::vector<Operator> scatterOperators() { return {}; }

} // namespace tw::onnx
