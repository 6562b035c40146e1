// Reading a struct of the C API that starts with its own size.

#pragma once

#include "runtime/support/Failure.h"

#include <string_view>

namespace tw::rt {

/// Null stands for all zeros. A later release's struct is accepted if its new fields are zero.
template <typename Options>
Failure readOptions(const Options *given, const char *typeName, Options &options) {
  options = {};
  if (!given)
    return nullptr;
  if (given->struct_size < sizeof(Options))
    return fail(TW_ERROR_USAGE, "set the options' struct_size to sizeof({})", typeName);
  std::string_view bytes(reinterpret_cast<const char *>(given), given->struct_size);
  if (bytes.find_first_not_of('\0', sizeof(Options)) != std::string_view::npos)
    return fail(TW_ERROR_USAGE, "an option is set that Tenweld {} does not know", tw_version());
  options = *given;
  return nullptr;
}

} // namespace tw::rt
