// Losses.

#include "ir/onnx/Operator.h"

namespace tw::onnx {

std::vector<Operator> lossOperators() { return {}; }

} // namespace tw::onnx
