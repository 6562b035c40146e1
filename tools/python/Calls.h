// Calling the C API from Python: its handles, text and errors, and the interpreter's lock.

#pragma once

#include "tenweld/runtime.h"

#include <nanobind/nanobind.h>

#include <memory>

namespace nb = nanobind;

namespace tw::python {

/// A message may quote a path or a model's bytes, which need not be UTF-8.
inline nb::object toText(const char *text) {
  if (!text)
    return nb::none();
  return nb::bytes(text).attr("decode")("utf-8", "backslashreplace");
}

[[noreturn]] inline void fail(tw_error_kind kind, nb::handle message) {
  nb::object type = nb::module_::import_("tenweld._errors").attr("BY_KIND")[static_cast<int>(kind)];
  PyErr_SetObject(type.ptr(), message.ptr());
  throw nb::python_error();
}

template <typename... Args>
[[noreturn]] void fail(tw_error_kind kind, const char *format, Args &&...args) {
  fail(kind, nb::str(format).format(std::forward<Args>(args)...));
}

/// A handle of the C API, and the function that frees it.
template <typename Handle, auto Release>
using Owned = std::unique_ptr<Handle, std::integral_constant<decltype(Release), Release>>;

using ErrorHandle = Owned<tw_error, tw_error_free>;

/// Prepares for calls that are under way when the interpreter exits or forks.
void initializeCalls();

/// One call of the C API without the interpreter's lock. Python's signal handlers run during a long
/// one, and an exception from a handler cancels it. So does a true result of `isCancelled`, unless
/// that is null or None.
class ReleasedCall {
public:
  explicit ReleasedCall(nb::handle isCancelled);
  ReleasedCall(const ReleasedCall &) = delete;
  ReleasedCall &operator=(const ReleasedCall &) = delete;

  /// Takes the lock back, and raises a handler's exception in place of the call's `error`.
  ErrorHandle finish(ErrorHandle error) const;

private:
  static bool shouldStop(void *user);

  nb::handle isCancelled;
  PyThreadState *thread;
  bool hasHandlerRaised = false;
};

/// Lets other Python threads run during `call`, which does not throw.
template <typename Call>
ErrorHandle callReleased(const Call &call, nb::handle isCancelled = {}) {
  ReleasedCall released(isCancelled);
  return released.finish(ErrorHandle(call()));
}

inline void check(const ErrorHandle &error) {
  if (error)
    fail(tw_error_get_kind(error.get()), toText(tw_error_get_message(error.get())));
}

/// The object that `function` stores through its last argument. Other threads run meanwhile.
template <typename Object, typename Function, typename... Arguments>
Object *callForObject(Function function, Arguments... arguments) {
  Object *object = nullptr;
  check(callReleased([&] { return function(arguments..., &object); }));
  return object;
}

} // namespace tw::python
