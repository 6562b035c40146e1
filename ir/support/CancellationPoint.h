// Where a long compilation can stop.

#pragma once

#include "ir/support/Error.h"

#include <atomic>

namespace tw {

/// Tells whether the call that the current thread works for is to stop. The runtime knows that, and
/// the compiler's lower layers do not depend on the runtime.
inline constinit std::atomic<bool (*)()> cancellationPoll = nullptr;

/// Once this has failed, it fails for the rest of the call. It takes a few nanoseconds.
inline llvm::Error checkNotCancelled() {
  bool (*poll)() = cancellationPoll;
  return poll && poll() ? makeError(ErrorKind::Cancelled, "the call was cancelled")
                        : llvm::Error::success();
}

} // namespace tw
