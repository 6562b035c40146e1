// Calling the C API from Python: its handles, text and errors, and the interpreter's lock.

#pragma once

#include "tenweld/runtime.h"

#include <nanobind/nanobind.h>
#include <unistd.h>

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

/// Once the interpreter is exiting, Python before 3.14 unwinds a daemon thread that asks for its
/// lock. Unwinding through the binding would abort, so the thread sleeps until the process ends.
inline void takeLockBack(PyThreadState *thread) {
  try {
    PyEval_RestoreThread(thread);
  } catch (...) {
    while (true)
      ::pause();
  }
}

/// Lets other Python threads run during `call`, which does not throw.
template <typename Call>
ErrorHandle callReleased(const Call &call) {
  PyThreadState *thread = PyEval_SaveThread();
  ErrorHandle error(call());
  takeLockBack(thread);
  return error;
}

inline void check(const ErrorHandle &error) {
  if (error)
    fail(tw_error_get_kind(error.get()), toText(tw_error_get_message(error.get())));
}

} // namespace tw::python
