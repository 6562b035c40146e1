// How the runtime fails: with the C API's own error object.

#pragma once

#include "runtime/support/Cancellation.h"
#include "tenweld/runtime.h"

#include <fmt/core.h>

#include <memory>
#include <new>
#include <string>

struct tw_error {
  tw_error_kind kind;
  std::string message;
  /// The inputs broke an assumption of one executable, so another executable might accept them.
  bool isFailedGuard = false;
};

namespace tw::rt {

/// Null on success.
using Failure = std::unique_ptr<tw_error>;

Failure failWith(tw_error_kind kind, fmt::string_view format, fmt::format_args args);

template <typename... Args>
Failure fail(tw_error_kind kind, fmt::format_string<const Args &...> format, const Args &...args) {
  return failWith(kind, format, fmt::make_format_args(args...));
}

/// A static error, for when there is no memory to make one.
tw_error *outOfMemory();

/// For work that stops because `Cancellation::poll` says so.
Failure cancelled();

/// Runs the body of a C function, which no exception may leave.
template <typename Body>
tw_error *atBoundary(const Body &body) {
  try {
    Cancellation cancellation;
    Failure failure = body();
    // Work that is cut short may fail in other ways on its way out.
    if (failure && cancellation.isRequested())
      failure = cancelled();
    return failure.release();
  } catch (const std::bad_alloc &) {
    return outOfMemory();
  }
}

} // namespace tw::rt
