// Each thread has one cache line, its `Share`, that carries its part of a job there and the news
// that the part is done back. The caller waits for tasks and never for threads: it takes over the
// share of a worker that is asleep or has lost its processor.

#include "runtime/cpu/ThreadPool.h"

#include "runtime/cpu/Cpu.h"
#include "runtime/cpu/HostThreads.h"
#include "runtime/support/Cancellation.h"
#include "runtime/support/FloatState.h"
#include "runtime/support/KeepLoaded.h"
#include "runtime/support/LargeStack.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <optional>
#include <span>
#include <thread>

namespace tw::rt {
namespace {

using namespace std::chrono_literals;

/// How long a waiting thread keeps its processor to itself. Most waits, for the last task of a
/// launch or for the next launch, are shorter.
constexpr auto spinTime = 50us;
/// How long it goes on watching, while it yields to other threads, before it sleeps. Waking it
/// costs tens of microseconds, which is small beside a wait of this length.
constexpr auto watchTime = 500us;
/// Reading the clock costs about as much as one poll, so it is done seldom.
constexpr int pollsPerClockReading = 32;

/// Waits for `isReady()` without sleeping. False if that took too long.
template <typename Predicate>
bool watchFor(Predicate isReady) {
  if (isReady())
    return true;
  auto start = std::chrono::steady_clock::now();
  while (true) {
    for (int poll = 0; poll < pollsPerClockReading; ++poll) {
      if (isReady())
        return true;
      spinPause();
    }
    auto waited = std::chrono::steady_clock::now() - start;
    if (waited > watchTime)
      return false;
    if (waited > spinTime)
      std::this_thread::yield();
  }
}

// `std::atomic::wait` would spin again, and keeps a table of waiters that `fork` leaves stale.
void sleepWhile(std::atomic<uint32_t> &word, uint32_t value, const timespec *longest = nullptr) {
  ::syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, longest);
}
void wake(std::atomic<uint32_t> &word) { ::syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1); }

/// Tasks are handed out in chunks, which hold one task each unless there are more than this.
constexpr int chunkBits = 24;
constexpr int64_t maxChunks = (int64_t{1} << chunkBits) - 1;

/// The chunks of a share that nobody has taken, in one atomic word.
struct alignas(uint64_t) Range {
  bool empty() const { return begin == end; }

  uint64_t begin : chunkBits;
  uint64_t end : chunkBits;
  /// The job's number of threads. Here, it stops a worker that is late from a wider job.
  uint64_t threads : 64 - 2 * chunkBits;
};
static_assert(std::atomic<Range>::is_always_lock_free);

struct Job {
  TaskFunction function;
  void *context;
  int64_t tasks, tasksPerChunk;
  /// Unless it is 0, chunk `c` stands for `mirror - c`.
  int64_t mirror = 0;
};

/// Processors fetch cache lines in pairs.
constexpr size_t falseSharingBytes = 128;

class alignas(falseSharingBytes) Share {
public:
  // For the caller.

  void assign(const Job &newJob, Range range) {
    job = newJob;
    unfinished.store(range.end - range.begin, std::memory_order_relaxed);
    untaken.store(range, std::memory_order_release);
  }

  void wakeOwner() {
    if (ownerSleeps.load() != 0 && ownerSleeps.exchange(0) != 0)
      wake(ownerSleeps);
  }

  void waitUntilFinished() {
    if (watchFor([&] { return unfinished.load(std::memory_order_acquire) == 0; }))
      return;
    // Only the caller's polls can tell a worker's long task that the call is cancelled.
    Cancellation *cancellation = Cancellation::current();
    constexpr timespec interval{0, std::chrono::nanoseconds(Cancellation::interval).count()};
    for (uint32_t seen = unfinished |= callerSleeps; seen != callerSleeps; seen = unfinished)
      sleepWhile(unfinished, seen, cancellation && !cancellation->poll() ? &interval : nullptr);
  }

  void forget() {
    untaken = Range{};
    ownerSleeps = 0;
  }

  // For the worker that owns the share.

  /// Returns the number of threads in the latest job. That job may be over already.
  size_t waitForJob() {
    if (!watchFor([&] { return !untaken.load(std::memory_order_relaxed).empty(); })) {
      ownerSleeps = 1;
      while (ownerSleeps != 0 && untaken.load().empty())
        sleepWhile(ownerSleeps, 1);
      ownerSleeps = 0;
    }
    return untaken.load(std::memory_order_relaxed).threads;
  }

  // For any thread.

  /// Runs chunks until none is left to take: the owner from the front, and others from the back.
  void drain(size_t thread, bool isOwner) {
    while (std::optional<int64_t> chunk = take(thread, isOwner)) {
      // An unfinished chunk keeps its job from ending, so `job` can be read now and only now.
      int64_t first = (job.mirror != 0 ? job.mirror - *chunk : *chunk) * job.tasksPerChunk;
      int64_t end = first + std::min(job.tasksPerChunk, job.tasks - first);
      for (int64_t task = first; task < end; ++task)
        job.function(job.context, task, thread);
      if (unfinished.fetch_sub(1, std::memory_order_release) == (callerSleeps | 1))
        wake(unfinished);
    }
  }

private:
  /// A flag in `unfinished`.
  static constexpr uint32_t callerSleeps = uint32_t{1} << 31;

  std::optional<int64_t> take(size_t thread, bool fromFront) {
    Range range = untaken.load(std::memory_order_relaxed);
    while (!range.empty() && thread < range.threads) {
      Range rest = range;
      auto chunk = static_cast<int64_t>(fromFront ? rest.begin++ : --rest.end);
      if (untaken.compare_exchange_weak(range, rest, std::memory_order_acquire,
                                        std::memory_order_relaxed))
        return chunk;
    }
    return std::nullopt;
  }

  std::atomic<Range> untaken;
  std::atomic<uint32_t> unfinished = 0;
  std::atomic<uint32_t> ownerSleeps = 0;
  Job job{};
};

/// Gives each share an even, contiguous range of the tasks.
void deal(std::span<Share> shares, size_t threads, int64_t tasks, TaskFunction function,
          void *context, bool descends) {
  Job job{function, context, tasks, (tasks - 1) / maxChunks + 1};
  uint64_t chunks = (tasks - 1) / job.tasksPerChunk + 1;
  // Rounding up gives an odd chunk to the caller, which is the first to start.
  auto startOf = [&](size_t share) { return (chunks * share + shares.size() - 1) / shares.size(); };
  for (size_t share = 0; share < shares.size(); ++share) {
    if (descends)
      job.mirror = static_cast<int64_t>(startOf(share) + startOf(share + 1)) - 1;
    shares[share].assign(job, {startOf(share), startOf(share + 1), threads});
  }
}

/// Runs the thread's own share, and then what is left of the others.
void work(std::span<Share> shares, size_t thread) {
  for (size_t step = 0; step < shares.size(); ++step)
    shares[(thread + step) % shares.size()].drain(thread, /*isOwner=*/step == 0);
}

/// A host's job has its shares on the stack. Beyond this many threads, several own one share.
constexpr size_t mostHostShares = 32;

/// The host gets one part for each thread. Any part takes over the shares of those that have not
/// started, so the job ends at once however the host schedules them, even one after the other.
void runOnHost(HostThreads host, int64_t tasks, size_t threads, TaskFunction function,
               void *context, bool descends) {
  std::array<Share, mostHostShares> storage;
  std::span shares(storage.data(), std::min(threads, storage.size()));
  deal(shares, threads, tasks, function, context, descends);
  auto runPart = [](void *job, size_t part) {
    DefaultFloatState floatState;
    work(*static_cast<std::span<Share> *>(job), part);
  };
  host.parallelFor(host.user, threads, runPart, &shares);
}

class ThreadPool {
public:
  /// False, with nothing run, if another caller has the pool.
  bool tryRun(int64_t tasks, size_t threads, TaskFunction function, void *context, bool descends);

private:
  void startWorkers(size_t count);
  static void *workerMain(void *share);
  static void forgetWorkers();

  /// The first is the caller's.
  std::array<Share, maxThreads> shares;
  std::atomic<bool> isBusy = false;
  /// Guarded by `isBusy`.
  size_t workers = 0;
  /// Set when the library is loaded, since a `fork` at any later moment must find it in place.
  static const int forkHandler;
};

/// It has no destructor, so workers may outlive `main`.
constinit ThreadPool pool;

const int ThreadPool::forkHandler = ::pthread_atfork(nullptr, nullptr, forgetWorkers);

void ThreadPool::forgetWorkers() {
  for (size_t thread = 0; thread <= pool.workers; ++thread)
    pool.shares[thread].forget();
  pool.workers = 0;
  pool.isBusy = false;
}

/// If the system refuses a thread, jobs go on with fewer.
void ThreadPool::startWorkers(size_t count) {
  // Workers never end.
  if (workers == 0)
    keepThisCodeLoaded();
  // Workers inherit a full mask, which leaves the host's signals to the host's threads. A SIGBUS
  // from a model's truncated file would end the process if it were blocked.
  sigset_t all;
  sigset_t saved;
  ::sigfillset(&all);
  ::sigdelset(&all, SIGBUS);
  ::pthread_sigmask(SIG_SETMASK, &all, &saved);
  pthread_t worker{};
  while (workers < count && startThread(worker, workerMain, &shares[workers + 1])) {
    ::pthread_detach(worker);
    ++workers;
  }
  ::pthread_sigmask(SIG_SETMASK, &saved, nullptr);
}

void *ThreadPool::workerMain(void *share) {
  ::pthread_setname_np(::pthread_self(), "tenweld");
  DefaultFloatState floatState;
  auto *own = static_cast<Share *>(share);
  while (true)
    work({pool.shares.data(), own->waitForJob()}, own - pool.shares.data());
}

bool ThreadPool::tryRun(int64_t tasks, size_t threads, TaskFunction function, void *context,
                        bool descends) {
  if (isBusy.exchange(true, std::memory_order_acquire))
    return false;
  if (workers < threads - 1) {
    startWorkers(threads - 1);
    threads = workers + 1;
  }

  deal({shares.data(), threads}, threads, tasks, function, context, descends);
  // After this, a worker that is falling asleep either sees its share or is seen to sleep.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  for (size_t thread = 1; thread < threads; ++thread)
    shares[thread].wakeOwner();

  work({shares.data(), threads}, 0);
  for (size_t thread = 0; thread < threads; ++thread)
    shares[thread].waitUntilFinished();
  isBusy.store(false, std::memory_order_release);
  return true;
}

} // namespace

void parallelFor(int64_t tasks, size_t threads, TaskFunction function, void *context,
                 bool descends) {
  if (tasks > 1 && threads > 1) {
    threads = std::min({threads, maxThreads, static_cast<size_t>(tasks)});
    if (HostThreads host = HostThreads::current(); host.parallelFor) {
      runOnHost(host, tasks, threads, function, context, descends);
      return;
    }
    if (pool.tryRun(tasks, threads, function, context, descends))
      return;
  }
  for (int64_t task = 0; task < tasks; ++task)
    function(context, descends ? tasks - 1 - task : task, 0);
}

} // namespace tw::rt
