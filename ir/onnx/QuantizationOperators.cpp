// Quantisation, and products of quantised tensors.

#include "ir/onnx/Operator.h"

namespace tw::onnx {

std::vector<Operator> quantizationOperators() { return {}; }

} // namespace tw::onnx
