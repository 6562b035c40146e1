#include "runtime/support/Cancellation.h"

#include <ctime>

namespace tw::rt {

/// The coarse clock takes a few nanoseconds to read, so every task can afford it.
static std::chrono::nanoseconds now() {
  timespec time{};
  ::clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

bool Cancellation::poll() {
  if (isRequested() || ::pthread_equal(::pthread_self(), caller) == 0)
    return isRequested();
  if (due.count() == 0) {
    due = now() + interval;
  } else if (now() >= due) {
    requested.store(check(user), std::memory_order_relaxed);
    due = now() + interval;
  }
  return isRequested();
}

} // namespace tw::rt

void tw_set_cancel_check(tw_cancel_check function, void *user) {
  tw::rt::Cancellation::setCheck(function, user);
}
