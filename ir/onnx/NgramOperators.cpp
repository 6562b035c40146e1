// Counts of n-grams.

#include "ir/onnx/Operator.h"

namespace tw::onnx {

std::vector<Operator> ngramOperators() { return {}; }

} // namespace tw::onnx
