// Functions of whole matrices.

#include "ir/onnx/Operator.h"

namespace tw::onnx {

std::vector<Operator> matrixOperators() { return {}; }

} // namespace tw::onnx
