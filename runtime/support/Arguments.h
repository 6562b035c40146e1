// Checks of the arguments of the C API's functions.

#pragma once

#include "runtime/support/Failure.h"

#include <cstring>
#include <string_view>

namespace tw::rt {

/// `name` completes "the ... is null".
inline Failure checkNotNull(const void *argument, const char *name) {
  return argument ? nullptr : fail(TW_ERROR_USAGE, "the {} is null", name);
}

/// An empty array may be null. `elements` completes "the array of ... is null".
inline Failure checkArray(const void *array, size_t count, const char *elements) {
  return array || count == 0 ? nullptr : fail(TW_ERROR_USAGE, "the array of {} is null", elements);
}

/// For the functions that take an index, and give null if it is out of range.
template <typename Range>
const auto *elementOrNull(const Range &range, size_t index) {
  return index < range.size() ? &range[index] : nullptr;
}

/// Sets an output parameter to null, so that the caller finds null there if the call fails.
template <typename Object>
Failure clearResult(Object **place, const char *name) {
  if (!place)
    return fail(TW_ERROR_USAGE, "the place for the {} is null", name);
  *place = nullptr;
  return nullptr;
}

/// Reads a struct that starts with its own size. Null stands for all zeros. A later release's
/// struct is accepted if its new fields are zero. An earlier release's has `earlierSize`, and the
/// fields that it lacks read as zero.
template <typename Options>
FailureOr<Options> readOptions(const Options *given, const char *typeName,
                               size_t earlierSize = sizeof(Options)) {
  Options options{};
  if (!given)
    return options;
  if (given->struct_size == earlierSize) {
    std::memcpy(&options, given, earlierSize);
    return options;
  }
  if (given->struct_size < sizeof(Options))
    return fail(TW_ERROR_USAGE, "set the options' struct_size to sizeof({})", typeName);
  std::string_view bytes(reinterpret_cast<const char *>(given), given->struct_size);
  if (bytes.find_first_not_of('\0', sizeof(Options)) != std::string_view::npos)
    return fail(TW_ERROR_USAGE, "an option is set that Tenweld {} does not know", tw_version());
  return *given;
}

} // namespace tw::rt
