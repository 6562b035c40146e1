// What a clone made without Git LFS has in place of each large file.

#pragma once

#include <string_view>

namespace tw {

inline bool isLfsPointer(std::string_view contents) {
  return contents.starts_with("version https://git-lfs");
}

/// Follows "it is".
constexpr std::string_view lfsAdvice = "a Git LFS pointer; fetch it with `git lfs pull`";

} // namespace tw
