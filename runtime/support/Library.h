// A driver's shared library, which may not be installed.

#pragma once

#include <dlfcn.h>

#include <string>

namespace tw::rt {

/// It is never closed, because drivers start threads.
class Library {
public:
  explicit Library(const char *name) : handle(::dlopen(name, RTLD_NOW | RTLD_LOCAL)) {
    if (!handle)
      error = ::dlerror();
  }

  /// Null if there is no such function. The library must be open.
  template <typename Function>
  Function *find(const char *name) const {
    return reinterpret_cast<Function *>(::dlsym(handle, name));
  }

  /// The same, but sets `error` if there is none.
  template <typename Function>
  Function *require(const char *name) {
    auto *function = find<Function>(name);
    if (!function && error.empty())
      error = std::string("it lacks ") + name;
    return function;
  }

  /// Why it could not be opened, or the first function that it lacks. Empty if all is well.
  std::string error;

private:
  void *handle;
};

} // namespace tw::rt
