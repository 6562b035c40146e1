#include "runtime/file/MappedFile.h"

#include "runtime/support/KeepLoaded.h"

#include <sys/mman.h>

#include <cerrno>
#include <csignal>
#include <thread>

namespace tw::rt {
namespace {

using namespace std::chrono_literals;

/// Reading this much takes a few milliseconds. A run through more weights takes far longer than
/// the two system calls that check a mapped file.
constexpr int64_t mostBytesToRead = int64_t{8} << 20;

/// The addresses of a mapped file. A signal's handler can take no lock, so entries are reused and
/// never freed.
struct Region {
  std::atomic<bool> isTaken = true;
  /// Null while nothing is mapped.
  std::atomic<void *> start = nullptr;
  std::atomic<size_t> size = 0;
  std::atomic<bool> isZeroed = false;
  Region *next = nullptr;
};

constinit std::atomic<Region *> firstRegion = nullptr;
struct sigaction previousAction;

Region *takeRegion() {
  for (Region *region = firstRegion; region; region = region->next)
    if (!region->isTaken.exchange(true))
      return region;
  auto *region = new Region;
  while (!firstRegion.compare_exchange_weak(region->next, region)) {
  }
  return region;
}

void releaseRegion(Region *region) {
  if (void *start = region->start.exchange(nullptr))
    ::munmap(start, region->size);
  region->isZeroed = false;
  region->isTaken = false;
}

/// If `address` lies in a mapped file, puts zeros in that file's place.
bool zeroRegionAt(void *address) {
  for (Region *region = firstRegion; region; region = region->next) {
    void *start = region->start;
    size_t size = region->size;
    if (!start ||
        reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(start) >= size ||
        start != region->start)
      continue;
    region->isZeroed = true;
    return ::mmap(start, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == start;
  }
  return false;
}

void handleBusError(int signal, siginfo_t *info, void *context) {
  int savedErrno = errno;
  bool isSent = info->si_code <= 0;
  bool isOurs = !isSent && zeroRegionAt(info->si_addr);
  errno = savedErrno;
  auto *previous = previousAction.sa_handler;
  if (isOurs || (previous == SIG_IGN && isSent))
    return;
  if (previous == SIG_DFL || previous == SIG_IGN) {
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  } else if ((previousAction.sa_flags & SA_SIGINFO) != 0) {
    previousAction.sa_sigaction(signal, info, context);
  } else {
    previous(signal);
  }
}

void installHandler() {
  [[maybe_unused]] static const int once = [] {
    keepThisCodeLoaded();
    struct sigaction action{};
    action.sa_sigaction = handleBusError;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
    ::sigaction(SIGBUS, nullptr, &previousAction);
    return ::sigaction(SIGBUS, &action, nullptr);
  }();
}

/// A file's times come from a clock with ticks of up to 10 ms, or on some disks of 2 s. A second
/// write within one tick would leave no trace. This waits for a short tick to end, and is false
/// within a long one.
bool waitForNextTick(const FileStamp &stamp) {
  std::chrono::nanoseconds age =
      std::chrono::system_clock::now().time_since_epoch() - stamp.written;
  if (stamp.written % 1s == 0s)
    return age < 0s || age > 2s;
  if (age >= 0s)
    std::this_thread::sleep_for(10ms - age);
  return true;
}

} // namespace

FailureOr<Mapping> MappedFile::open(const char *path, std::unique_ptr<MappedFile> &mapped) {
  std::unique_ptr<OpenFile> file = TW_RT_TRY(OpenFile::open(path));
  FileStamp stamp = file->stamp();
  if (stamp.size <= mostBytesToRead || !waitForNextTick(stamp)) {
    Mapping copy;
    TW_RT_TRY(file->read(copy));
    return copy;
  }

  installHandler();
  std::shared_ptr<Region> region(takeRegion(), releaseRegion);
  void *pages = ::mmap(nullptr, stamp.size, PROT_READ, MAP_PRIVATE, file->descriptor, 0);
  if (pages == MAP_FAILED)
    return file->refuse(lastSystemError());
  region->size = stamp.size;
  region->start = pages;
  mapped =
      std::make_unique<MappedFile>(MappedFile{std::move(file), stamp, {region, &region->isZeroed}});
  return Mapping{{region, static_cast<std::byte *>(pages)}, region->size};
}

} // namespace tw::rt
