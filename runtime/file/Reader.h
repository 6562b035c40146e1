// From the bytes of a .twm file to its executables.

#pragma once

#include "runtime/file/Format.h"
#include "runtime/support/Mapping.h"

namespace tw::rt {

enum class Verify : uint8_t { IndexAndCode, WeightsToo };

/// `file` starts at a multiple of `sectionAlignment`, and the package's weights point into it.
/// Every reference in the package is in range. Errors start with `name`.
FailureOr<Package> readPackage(const Mapping &file, std::string_view name, Verify verify);

} // namespace tw::rt
