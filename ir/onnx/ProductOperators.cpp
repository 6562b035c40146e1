// Product.

#include "ir/onnx/Operator.h"

namespace tw::onnx {

std::vector<Operator> productOperators() { return {}; }

} // namespace tw::onnx
