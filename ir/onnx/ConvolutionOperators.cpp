// Convolutions.

#include "ir/onnx/Operator.h"

namespace tw::onnx {

std::vector<Operator> convolutionOperators() { return {}; }

} // namespace tw::onnx
