// Reduction.

#include "ir/onnx/Operator.h"

namespace tw::onnx {

std::vector<Operator> reductionOperators() { return {}; }

} // namespace tw::onnx
