#include "ir/support/Suggestion.h"

#include "ir/support/Error.h"

namespace tw {

/// The edits that turn one name into the other. Case is free, and a swap of two letters is one.
static size_t distanceBetween(llvm::StringRef lhs, llvm::StringRef rhs) {
  size_t edits = lhs.edit_distance_insensitive(rhs);
  return edits == 2 && std::ranges::is_permutation(lhs, rhs) ? 1 : edits;
}

std::string suggestionFor(llvm::StringRef typed, llvm::ArrayRef<llvm::StringRef> known) {
  // With more than one edit in two or three letters, unrelated short names are suggested.
  constexpr size_t lettersPerEdit = 3;
  size_t bound = (typed.size() == 2 ? 1 : typed.size() / lettersPerEdit) + 1;
  std::string suggestion;
  for (llvm::StringRef name : known) {
    if (name.size() >= typed.size() + bound)
      continue;
    if (size_t distance = distanceBetween(typed, name); distance < bound) {
      bound = distance;
      suggestion = fmt::format("; did you mean \"{}\"?", name);
    }
  }
  return suggestion;
}

std::string listChoices(llvm::StringRef typed, llvm::ArrayRef<llvm::StringRef> known) {
  return fmt::format("{}{}", fmt::join(known, ", "), suggestionFor(typed, known));
}

std::string listKnownNames(llvm::StringRef typed, llvm::ArrayRef<llvm::StringRef> known) {
  if (known.empty())
    return "none";
  return fmt::format("\"{}\"{}", fmt::join(known, "\", \""), suggestionFor(typed, known));
}

llvm::Error modelLacks(llvm::StringRef noun, llvm::StringRef typed,
                       llvm::ArrayRef<llvm::StringRef> known) {
  return makeError(ErrorKind::Usage, "the model has no {} \"{}\"; it has {}", noun, typed,
                   listKnownNames(typed, known));
}

} // namespace tw
