// Layers that carry a state from call to call.

#include "ir/onnx/Operator.h"

namespace tw::onnx {

std::vector<Operator> stateOperators() { return {}; }

} // namespace tw::onnx
