// Stopping a call of the C API before it is done.

#pragma once

#include "tenweld/runtime.h"

#include <pthread.h>

#include <atomic>
#include <chrono>

namespace tw::rt {

/// Whether one call is to stop. Work polls it wherever it can stop, on any thread. Only the
/// caller's thread asks the function of `tw_set_cancel_check`, and the others see the answer.
class Cancellation {
public:
  /// Seldom enough that a check may take an interpreter's lock, and too short for a person to
  /// notice.
  static constexpr std::chrono::milliseconds interval{50};

  /// For the call that this thread starts now.
  Cancellation() : check(state.check), user(state.user), outer(state.current) {
    if (check) {
      caller = ::pthread_self();
      state.current = this;
    }
  }
  Cancellation(const Cancellation &) = delete;
  Cancellation &operator=(const Cancellation &) = delete;
  ~Cancellation() { state.current = outer; }

  static void setCheck(tw_cancel_check check, void *user) {
    threadState.check = check;
    threadState.user = user;
  }
  /// That of the call which this thread works for, or null if nothing can cancel that call.
  static Cancellation *current() { return threadState.current; }
  /// Makes this new thread work for another thread's call.
  static void adopt(Cancellation *cancellation) { threadState.current = cancellation; }

  /// True if the call is to stop, and from then on always.
  bool poll();
  bool isRequested() const { return requested.load(std::memory_order_relaxed); }

private:
  struct ThreadState {
    tw_cancel_check check;
    void *user;
    Cancellation *current;
  };
  static inline constinit thread_local ThreadState threadState{};

  ThreadState &state = threadState;
  const tw_cancel_check check;
  void *const user;
  Cancellation *const outer;
  pthread_t caller{};
  /// When to ask next. The first poll starts the clock, so a call without polls never reads it.
  std::chrono::nanoseconds due{};
  std::atomic<bool> requested = false;
};

/// Polls for the call that this thread works for.
inline bool isCancelled() {
  Cancellation *cancellation = Cancellation::current();
  return cancellation && cancellation->poll();
}

} // namespace tw::rt
