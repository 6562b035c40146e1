// LLVM and the GPUs' drivers expect the stack of a program's main thread. A host may call from a
// thread or a coroutine with a hundredth of that.

#pragma once

#include "runtime/support/Failure.h"

#include <pthread.h>

#include <functional>

namespace tw::rt {

/// Starts a thread with a large stack, whatever the process's default is. False if the system
/// refuses.
bool startThread(pthread_t &thread, void *(*function)(void *), void *argument);

/// Such a thread, which works for the calling thread's call and can be cancelled with it. The
/// destructor waits for the thread.
class HelperThread {
public:
  explicit HelperThread(std::function<void()> work);
  HelperThread(const HelperThread &) = delete;
  HelperThread &operator=(const HelperThread &) = delete;
  ~HelperThread();

  bool isStarted() const { return started; }

private:
  std::function<void()> work;
  Cancellation *cancellation = Cancellation::current();
  pthread_t thread{};
  bool started;
};

/// Runs `body` on this thread if its stack has room, and otherwise on a helper.
Failure withLargeStack(const std::function<Failure()> &body);

} // namespace tw::rt
