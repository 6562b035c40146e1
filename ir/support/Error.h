// How the compiler fails. A user's mistake and a compiler's bug are different kinds of error.

#pragma once

#include "llvm/Support/Error.h"

#include <fmt/format.h>

#include <cstdint>
#include <string>

namespace tw {

enum class ErrorKind : uint8_t {
  /// The model is malformed, or uses something that is not supported.
  Model,
  /// A tensor given to the model has the wrong name, type, shape or values.
  Input,
  /// An option is wrong.
  Usage,
  /// A file could not be read or written, or memory ran out.
  System,
  /// A bug in Tenweld.
  Internal,
  /// The caller asked for the work to stop.
  Cancelled,
};

class CompileError : public llvm::ErrorInfo<CompileError> {
public:
  static char ID;

  CompileError(ErrorKind kind, std::string text) : kind(kind), text(std::move(text)) {}

  void log(llvm::raw_ostream &os) const override { os << text; }
  std::error_code convertToErrorCode() const override { return llvm::inconvertibleErrorCode(); }

  ErrorKind kind;
  std::string text;
};

template <typename... Args>
llvm::Error makeError(ErrorKind kind, fmt::format_string<Args...> format, Args &&...args) {
  return llvm::make_error<CompileError>(kind, fmt::format(format, std::forward<Args>(args)...));
}

/// Consumes `error`, which must be a failure. An error from inside LLVM counts as internal.
CompileError takeError(llvm::Error error);

} // namespace tw

template <>
struct fmt::formatter<llvm::StringRef> : fmt::formatter<std::string_view> {};
