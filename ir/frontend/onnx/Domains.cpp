#include "ir/frontend/onnx/Domains.h"

namespace tw::onnx {

std::vector<Operator> operatorsOfOtherDomains() {
  std::vector<Operator> rows;
  for (auto *family : {
           blockQuantizedOperators,
           featureOperators,
           fusedAttentionOperators,
           fusedNormOperators,
           fusedOperators,
           groupQueryOperators,
           linearModelOperators,
           qlinearOperators,
           treeOperators,
       })
    llvm::append_range(rows, family());
  return rows;
}

int64_t lastOpsetOf(StringRef op) {
  if (op.starts_with("ai.onnx.ml."))
    return 5;
  return op.contains('.') ? 1 : lastOpset;
}

} // namespace tw::onnx
