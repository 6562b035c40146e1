// What a `tw.scatter`, and then its `tw.update`, may say of itself beyond its operands.

#pragma once

#include "llvm/ADT/StringRef.h"

namespace tw {

/// Names a number on a `tw.scatter`, and on its `tw.update`. If one of those with the same number
/// fails, none of them writes anything. So they can all work in place, and still leave their data
/// whole when a call fails.
constexpr llvm::StringLiteral jointWrite = "tw.joint";

/// Marks a scatter without a function whose updates collide only in elements that nothing reads. So
/// they may be stored in any order.
constexpr llvm::StringLiteral unorderedWrite = "tw.unordered";

} // namespace tw
