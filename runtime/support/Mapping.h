// Read-only bytes in a file's pages, in pages of their own, or in a caller's memory.

#pragma once

#include "runtime/support/Failure.h"

#include <cstddef>
#include <span>

namespace tw::rt {

/// Copies share the bytes, which last as long as any pointer derived from `start`.
struct Mapping {
  // These three give pages of their own.

  /// Zeros, which the caller may overwrite before it shares them.
  static Failure allocate(size_t size, Mapping &mapping);
  static Failure ofFile(const char *path, Mapping &mapping);
  static Failure copyOf(std::span<const std::byte> bytes, Mapping &mapping);

  /// The caller keeps the bytes alive.
  static Mapping borrow(std::span<const std::byte> bytes);

  std::span<const std::byte> bytes() const { return {start.get(), size}; }

  std::shared_ptr<const std::byte> start;
  size_t size = 0;
};

/// What `errno` says.
std::string lastSystemError();

} // namespace tw::rt
