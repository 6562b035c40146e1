// The checks that let the runtime follow a package's references without further ones.

#pragma once

#include "runtime/file/Format.h"

namespace tw::rt {

/// Null, or static text that says what is wrong. It cannot tell whether the code keeps to the
/// sizes.
const char *findFlaw(const Package &package);

} // namespace tw::rt
