#include "ir/support/Error.h"

namespace tw {

char CompileError::ID = 0;

CompileError takeError(llvm::Error error) {
  CompileError result(ErrorKind::Internal, "");
  llvm::handleAllErrors(
      std::move(error), [&](const CompileError &ours) { result = ours; },
      [&](const llvm::ErrorInfoBase &other) { result.text = other.message(); });
  return result;
}

} // namespace tw
