// What the user may have meant by a name that is not known.

#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <string>

namespace tw {

/// The end of a message: `; did you mean "batch"?`, or nothing if none of `known` is near `typed`.
std::string suggestionFor(llvm::StringRef typed, llvm::ArrayRef<llvm::StringRef> known);

} // namespace tw
