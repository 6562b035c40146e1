// Writes that fail together.

#pragma once

#include "llvm/ADT/StringRef.h"

namespace tw {

/// Names a number on a `tw.scatter`, and on its `tw.update`. If one of those with the same number
/// fails, none of them writes anything. So they can all work in place, and still leave their data
/// whole when a call fails.
constexpr llvm::StringLiteral jointWrite = "tw.joint";

} // namespace tw
