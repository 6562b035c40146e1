// Keeping `dlclose` from unmapping code that a thread or a signal may still run.

#pragma once

#include <dlfcn.h>
#include <link.h>

namespace tw::rt {

/// The runtime may be in a host's own plug-in, which no linker flag of ours reaches.
inline void keepThisCodeLoaded() {
  static const char inThisLibrary = 0;
  Dl_info symbol;
  link_map *library = nullptr;
  if (::dladdr1(&inThisLibrary, &symbol, reinterpret_cast<void **>(&library), RTLD_DL_LINKMAP) != 0)
    ::dlopen(library->l_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

} // namespace tw::rt
