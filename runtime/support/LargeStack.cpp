#include "runtime/support/LargeStack.h"

#include <cerrno>
#include <ctime>
#include <exception>

namespace tw::rt {
namespace {

/// Linux's default, with which the largest graphs are tested.
constexpr size_t largeStackBytes = size_t{8} << 20;
/// A thread with that default qualifies unless it is very deep in its own calls.
constexpr size_t enoughStackBytes = size_t{6} << 20;

bool hasLargeStack() {
  // For the main thread the C library reads a file to find these, so they are kept.
  thread_local void *lowest = nullptr;
  thread_local size_t size = 0;
  if (pthread_attr_t attributes;
      !lowest && ::pthread_getattr_np(::pthread_self(), &attributes) == 0) {
    ::pthread_attr_getstack(&attributes, &lowest, &size);
    ::pthread_attr_destroy(&attributes);
  }
  // A coroutine's stack lies outside the thread's, and its size is not known.
  uintptr_t left =
      reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) - reinterpret_cast<uintptr_t>(lowest);
  return left >= enoughStackBytes && left <= size;
}

} // namespace

bool startThread(pthread_t &thread, void *(*function)(void *), void *argument) {
  pthread_attr_t attributes;
  if (::pthread_attr_init(&attributes) != 0)
    return false;
  size_t size = 0;
  ::pthread_attr_getstacksize(&attributes, &size);
  ::pthread_attr_setstacksize(&attributes, std::max(size, largeStackBytes));
  bool isStarted = ::pthread_create(&thread, &attributes, function, argument) == 0;
  ::pthread_attr_destroy(&attributes);
  return isStarted;
}

HelperThread::HelperThread(std::function<void()> work) : work(std::move(work)) {
  auto run = [](void *argument) -> void * {
    auto &self = *static_cast<HelperThread *>(argument);
    Cancellation::adopt(self.cancellation);
    self.work();
    return nullptr;
  };
  started = startThread(thread, run, this);
}

HelperThread::~HelperThread() {
  if (!started)
    return;
  while (cancellation && !cancellation->poll()) {
    std::chrono::nanoseconds end =
        std::chrono::system_clock::now().time_since_epoch() + Cancellation::interval;
    timespec deadline{end.count() / std::nano::den, end.count() % std::nano::den};
    if (::pthread_timedjoin_np(thread, nullptr, &deadline) != ETIMEDOUT)
      return;
  }
  ::pthread_join(thread, nullptr);
}

Failure withLargeStack(const std::function<Failure()> &body) {
  if (hasLargeStack())
    return body();
  Failure failure;
  std::exception_ptr thrown;
  auto work = [&] {
    try {
      failure = body();
    } catch (const std::bad_alloc &) {
      thrown = std::current_exception();
    }
  };
  if (!HelperThread(work).isStarted())
    return fail(TW_ERROR_SYSTEM, "out of memory or of threads: this thread's stack is too small to "
                                 "compile on, and no other thread could be started");
  if (thrown)
    std::rethrow_exception(thrown);
  return failure;
}

} // namespace tw::rt
