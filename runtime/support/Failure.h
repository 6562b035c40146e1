// How the runtime reports errors: a function returns the C API's own error object, and its caller
// passes that on with `TW_RT_TRY`.

#pragma once

#include "runtime/support/Cancellation.h"
#include "tenweld/runtime.h"

#include <fmt/core.h>

#include <concepts>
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

/// The result of a function that gives a value unless it fails.
template <typename T>
struct [[nodiscard]] FailureOr {
  FailureOr(Failure failure) : failure(std::move(failure)) {}
  template <std::convertible_to<T> Value = T>
  FailureOr(Value &&value) : value(std::forward<Value>(value)) {}

  Failure failure;
  /// Empty, null or zero after a failure.
  T value{};
};

namespace detail {

auto &statusOf(auto &status) { return status; }
void valueOf(auto &status) {}

template <typename T>
Failure &statusOf(FailureOr<T> &result) {
  return result.failure;
}
template <typename T>
T valueOf(FailureOr<T> &result) {
  return std::move(result.value);
}

} // namespace detail

/// Evaluates a `Failure`, a `FailureOr`, or a driver's status code, in which 0 means success. If
/// that failed, the enclosing function returns the failure. Otherwise the macro gives any value.
#define TW_RT_TRY(...)                                                                             \
  __extension__({                                                                                  \
    auto triedResult = (__VA_ARGS__);                                                              \
    if (auto &triedStatus = ::tw::rt::detail::statusOf(triedResult))                               \
      return std::move(triedStatus);                                                               \
    ::tw::rt::detail::valueOf(triedResult);                                                        \
  })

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
