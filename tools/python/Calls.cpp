#include "tools/python/Calls.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace tw::python {
namespace {

using namespace std::chrono_literals;

/// A cancelled call ends far sooner, unless a GPU's kernel never does.
constexpr auto longestWaitAtExit = 10s;

constinit std::atomic<int> callsUnderWay = 0;
constinit std::atomic<bool> isExiting = false;

/// A daemon thread may be inside a GPU's driver, whose static objects `exit` is about to destroy.
void endCallsAtExit() {
  isExiting = true;
  auto deadline = std::chrono::steady_clock::now() + longestWaitAtExit;
  while (callsUnderWay > 0 && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(1ms);
  // An application may start another interpreter.
  isExiting = false;
}

/// Once the interpreter is exiting, Python before 3.14 unwinds a daemon thread that asks for its
/// lock. Unwinding through the binding would abort, so the thread sleeps until the process ends.
void takeLockBack(PyThreadState *thread) {
  try {
    PyEval_RestoreThread(thread);
  } catch (...) {
    while (true)
      ::pause();
  }
}

int raiseLater(void *exception) {
  std::unique_ptr<nb::python_error>(static_cast<nb::python_error *>(exception))->restore();
  return -1;
}

} // namespace

void initializeCalls() {
  Py_AtExit(endCallsAtExit);
  ::pthread_atfork(nullptr, nullptr, [] { callsUnderWay = 0; });
}

ReleasedCall::ReleasedCall(nb::handle isCancelled)
    : isCancelled(isCancelled.is_none() ? nb::handle() : isCancelled) {
  ++callsUnderWay;
  tw_set_cancel_check(shouldStop, this);
  thread = PyEval_SaveThread();
}

bool ReleasedCall::shouldStop(void *user) {
  auto &self = *static_cast<ReleasedCall *>(user);
  // Handlers run on the main thread alone, so no other thread need wait for the lock to see them.
  if (::syscall(SYS_gettid) != ::getpid() && (isExiting || !self.isCancelled))
    return isExiting;
  takeLockBack(self.thread);
  int answer = PyErr_CheckSignals();
  if (answer == 0 && self.isCancelled) {
    nb::object truth = nb::steal(PyObject_CallNoArgs(self.isCancelled.ptr()));
    answer = truth ? PyObject_IsTrue(truth.ptr()) : -1;
  }
  self.hasHandlerRaised = answer < 0;
  PyEval_SaveThread();
  return answer != 0;
}

ErrorHandle ReleasedCall::finish(ErrorHandle error) const {
  tw_set_cancel_check(nullptr, nullptr);
  --callsUnderWay;
  takeLockBack(thread);
  if (hasHandlerRaised && error)
    throw nb::python_error();
  // The call was done before it could stop, so the caller must first take what it made.
  if (hasHandlerRaised)
    Py_AddPendingCall(raiseLater, new nb::python_error());
  return error;
}

} // namespace tw::python
