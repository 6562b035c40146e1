// Recurrent layers.

#include "ir/onnx/Operator.h"

namespace tw::onnx {

std::vector<Operator> recurrentOperators() { return {}; }

} // namespace tw::onnx
