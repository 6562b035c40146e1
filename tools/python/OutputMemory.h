// The memory of outputs on the host.

#pragma once

#include <cstddef>

namespace tw::python {

/// Gives memory that starts on a cache line, or null. Any thread may call these.
void *allocateBlock(size_t bytes) noexcept;
/// Keeps a large block for a later output, whose pages then need not be faulted in again.
void freeBlock(void *start) noexcept;

} // namespace tw::python
