#include "runtime/cpu/HostThreads.h"

namespace tw::rt {
namespace {

constinit HostThreads ofProcess;
constinit thread_local HostThreads ofThread;

} // namespace

HostThreads HostThreads::current() { return ofThread.parallelFor ? ofThread : ofProcess; }

} // namespace tw::rt

void tw_set_parallel_for(tw_parallel_for function, void *user) {
  tw::rt::ofProcess = {function, user};
}

void tw_set_thread_parallel_for(tw_parallel_for function, void *user) {
  tw::rt::ofThread = {function, user};
}
