// Read-only bytes in a file's pages, in pages of their own, or in a caller's memory.

#pragma once

#include "runtime/support/Failure.h"

#include <cstddef>
#include <span>

namespace tw::rt {

/// Copies share the bytes, which last as long as any pointer derived from `start`.
struct Mapping {
  // These three allocate new pages.

  /// The bytes are zeros, which the caller may overwrite before it shares them.
  static FailureOr<Mapping> allocate(size_t size);
  static FailureOr<Mapping> ofFile(const char *path);
  static FailureOr<Mapping> copyOf(std::span<const std::byte> bytes);

  /// The caller keeps the bytes alive.
  static Mapping borrow(std::span<const std::byte> bytes);

  std::span<const std::byte> bytes() const { return {start.get(), size}; }

  std::shared_ptr<const std::byte> start;
  size_t size = 0;
};

/// What `errno` says.
std::string lastSystemError();

} // namespace tw::rt
