#include "runtime/support/ForkSafeMutex.h"

#include <pthread.h>

#include <utility>

namespace tw::rt {

static constinit std::mutex listing;
static constinit ForkSafeMutex *first = nullptr;

const int ForkSafeMutex::forkHandler = ::pthread_atfork(lockAll, unlockAll, unlockAll);

ForkSafeMutex::ForkSafeMutex() {
  std::scoped_lock lock(listing);
  next = std::exchange(first, this);
  if (next)
    next->previous = this;
}

ForkSafeMutex::~ForkSafeMutex() {
  std::scoped_lock lock(listing);
  (previous ? previous->next : first) = next;
  if (next)
    next->previous = previous;
}

void ForkSafeMutex::lockAll() {
  listing.lock();
  for (ForkSafeMutex *each = first; each; each = each->next)
    each->lock();
}

void ForkSafeMutex::unlockAll() {
  for (ForkSafeMutex *each = first; each; each = each->next)
    each->unlock();
  listing.unlock();
}

} // namespace tw::rt
