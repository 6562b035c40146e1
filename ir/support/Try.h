// Early return on failure, so that a chain of fallible steps reads as arithmetic.

#pragma once

#include "llvm/Support/Error.h"

namespace tw::detail {

inline llvm::Error errorOf(llvm::Error &result) { return std::move(result); }
inline void valueOf(llvm::Error &result) {}

template <typename T>
llvm::Error errorOf(llvm::Expected<T> &result) {
  return result.takeError();
}
template <typename T>
T valueOf(llvm::Expected<T> &result) {
  return std::move(*result);
}

} // namespace tw::detail

/// Evaluates an `Expected` or an `Error`. Returns its failure from the enclosing function, and
/// otherwise stands for its value.
#define TW_TRY(...)                                                                                \
  __extension__({                                                                                  \
    auto triedResult = (__VA_ARGS__);                                                              \
    if (llvm::Error triedError = ::tw::detail::errorOf(triedResult))                               \
      return triedError;                                                                           \
    ::tw::detail::valueOf(triedResult);                                                            \
  })
