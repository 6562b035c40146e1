// The operators that are not in ONNX's standard domain. A row names its operator as `Node::op`
// does: "com.microsoft.QGemm". One that ONNX Runtime adds to the standard domain has no prefix.

#pragma once

#include "ir/frontend/onnx/Operator.h"

namespace tw::onnx {

/// The families, each in the file of its name. Domains.cpp lists them.
std::vector<Operator> blockQuantizedOperators();
std::vector<Operator> featureOperators();
std::vector<Operator> fusedAttentionOperators();
std::vector<Operator> fusedNormOperators();
std::vector<Operator> fusedOperators();
std::vector<Operator> groupQueryOperators();
std::vector<Operator> linearModelOperators();
std::vector<Operator> qlinearOperators();
std::vector<Operator> treeOperators();

/// The rows of all those families.
std::vector<Operator> operatorsOfOtherDomains();

/// The newest opset that is known of the domain of `op`, which is named as `Node::op` is.
int64_t lastOpsetOf(StringRef op);

} // namespace tw::onnx
