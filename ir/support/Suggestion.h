// Messages about a name that is not known: what there is, and what the user may have meant.

#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <string>

namespace tw {

/// The end of a message: `; did you mean "batch"?`, or nothing if none of `known` is near `typed`.
std::string suggestionFor(llvm::StringRef typed, llvm::ArrayRef<llvm::StringRef> known);

/// Tenweld's own words, and a suggestion: `f32, f16; did you mean "f16"?`
std::string listChoices(llvm::StringRef typed, llvm::ArrayRef<llvm::StringRef> known);

/// The same for a model's names, which are quoted: `"x", "ids"`, or `none`.
std::string listKnownNames(llvm::StringRef typed, llvm::ArrayRef<llvm::StringRef> known);

/// The error for an option that names a dimension or an input, `noun`, that the model lacks.
llvm::Error modelLacks(llvm::StringRef noun, llvm::StringRef typed,
                       llvm::ArrayRef<llvm::StringRef> known);

} // namespace tw
