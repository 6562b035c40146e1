// The shared pool: every task once, within the limit on threads, whatever else goes on.

#include "runtime/cpu/ThreadPool.h"
#include "runtime/support/ForkSafeMutex.h"
#include "tenweld/runtime.h"

#include <gmock/gmock.h>

#include <sys/wait.h>
#include <unistd.h>

#include <cfenv>
#include <ctime>
#include <latch>
#include <thread>
#include <vector>

namespace tw::rt {
namespace {

using namespace std::chrono_literals;
using testing::Each;
using testing::ElementsAre;

/// Ends only if `threads` tasks run at once.
void meet(int64_t threads) {
  std::latch all(threads);
  parallelFor(threads, threads, [&](int64_t, size_t) { all.arrive_and_wait(); });
}

/// Whether a child of `fork` gets through `body`. `meanwhile` runs in the parent.
template <typename Body, typename Meanwhile>
bool childFinishes(Body body, Meanwhile meanwhile) {
  pid_t child = ::fork();
  if (child == 0) {
    ::alarm(20);
    body();
    ::_exit(0);
  }
  meanwhile();
  int status = -1;
  return ::waitpid(child, &status, 0) == child && status == 0;
}

TEST(ThreadPool, RunsEachTaskOnceWithinTheLimit) {
  // Wide and narrow jobs take turns, so that workers come late from one to the next.
  for (int64_t round = 0; round < 3000; ++round) {
    size_t threads = round % 2 == 0 ? 6 : 1 + round % 3;
    std::vector<int> runs(round % 41);
    std::vector<int> tasksOfThread(threads);
    parallelFor(std::ssize(runs), threads, [&](int64_t task, size_t thread) {
      ++runs.at(task);
      ++tasksOfThread.at(thread);
    });
    ASSERT_THAT(runs, Each(1));
  }
}

TEST(ThreadPool, TakesMoreTasksThanARangeHolds) {
  constexpr int64_t tasks = (int64_t{1} << 24) + 3;
  std::vector<char> runs(tasks);
  parallelFor(tasks, 2, [&](int64_t task, size_t) { ++runs[task]; });
  EXPECT_EQ(std::ranges::count(runs, 1), tasks);
}

TEST(ThreadPool, HelpsASlowThreadFromTheFarEnd) {
  std::latch workerStarted(1);
  std::latch othersDone(7);
  std::vector<int64_t> callersTasks;
  parallelFor(8, 2, [&](int64_t task, size_t thread) {
    if (thread == 1) {
      workerStarted.count_down();
      othersDone.wait();
      return;
    }
    workerStarted.wait();
    callersTasks.push_back(task);
    othersDone.count_down();
  });
  EXPECT_THAT(callersTasks, ElementsAre(0, 1, 2, 3, 7, 6, 5));
}

TEST(ThreadPool, WaitsForALongTask) {
  std::latch both(2);
  bool isDone = false;
  parallelFor(2, 2, [&](int64_t, size_t thread) {
    both.arrive_and_wait();
    if (thread == 1) {
      std::this_thread::sleep_for(20ms);
      isDone = true;
    }
  });
  EXPECT_TRUE(isDone);
}

TEST(ThreadPool, LetsASecondCallerGoOnAlone) {
  std::vector<size_t> threads;
  parallelFor(2, 2, [&](int64_t task, size_t) {
    if (task == 0)
      std::jthread([&] {
        parallelFor(3, 2, [&](int64_t, size_t thread) { threads.push_back(thread); });
      }).join();
  });
  EXPECT_THAT(threads, ElementsAre(0, 0, 0));
}

TEST(ThreadPool, UsesNoProcessorWhenIdleAndWakesAgain) {
  meet(5);
  std::this_thread::sleep_for(100ms);
  std::clock_t start = std::clock();
  std::this_thread::sleep_for(200ms);
  EXPECT_LT(std::clock() - start, CLOCKS_PER_SEC / 100);
  meet(5);
}

TEST(ThreadPool, WorksAfterAForkWhileBusy) {
  std::latch started(2);
  std::latch forked(1);
  std::jthread caller([&] {
    parallelFor(8, 2, [&](int64_t task, size_t) {
      if (task % 4 == 0)
        started.count_down();
      forked.wait();
    });
  });
  started.wait();
  EXPECT_TRUE(childFinishes([] { meet(3); }, [&] { forked.count_down(); }));
}

TEST(ForkSafeMutex, IsFreeInAChild) {
  auto older = std::make_unique<ForkSafeMutex>();
  ForkSafeMutex mutex;
  auto newer = std::make_unique<ForkSafeMutex>();
  older.reset();
  newer.reset();

  std::latch locked(1);
  std::jthread holder([&] {
    std::scoped_lock lock(mutex);
    locked.count_down();
    std::this_thread::sleep_for(50ms);
  });
  locked.wait();
  auto lockOnce = [&] { std::scoped_lock lock(mutex); };
  EXPECT_TRUE(childFinishes(lockOnce, lockOnce));
}

class HostThreads : public testing::Test {
protected:
  void TearDown() override { tw_set_parallel_for(nullptr, nullptr); }
};

TEST_F(HostThreads, RunEachTaskOnceInTheDefaultFloatState) {
  tw_set_parallel_for(
      [](void *, size_t count, tw_work work, void *context) {
        std::vector<std::jthread> threads;
        threads.reserve(count);
        for (size_t index = 0; index < count; ++index)
          threads.emplace_back([=] {
            std::fesetround(FE_DOWNWARD);
            work(context, index);
            volatile float three = 3;
            EXPECT_LT(1 / three, 1.0F / 3);
          });
      },
      nullptr);
  for (size_t tasks : {2, 5, 1000}) {
    std::vector<float> sums(tasks);
    std::vector<int> tasksOfThread(std::min<size_t>(tasks, 4));
    parallelFor(std::ssize(sums), 4, [&](int64_t task, size_t thread) {
      volatile float three = 3;
      sums.at(task) += 1 / three;
      ++tasksOfThread.at(thread);
    });
    EXPECT_THAT(sums, Each(1.0F / 3));
  }
}

TEST_F(HostThreads, MayRunThePartsOneAfterTheOther) {
  std::vector<size_t> counts;
  tw_set_parallel_for(
      [](void *user, size_t count, tw_work work, void *context) {
        static_cast<std::vector<size_t> *>(user)->push_back(count);
        while (count > 0)
          work(context, --count);
      },
      &counts);
  std::vector<size_t> threads;
  parallelFor(4, 3, [&](int64_t, size_t thread) { threads.push_back(thread); });
  parallelFor(1, 3, [&](int64_t, size_t thread) { threads.push_back(thread); });
  EXPECT_THAT(threads, ElementsAre(2, 2, 2, 2, 0));

  tw_set_parallel_for(nullptr, nullptr);
  meet(3);
  EXPECT_THAT(counts, ElementsAre(3));
}

void countAndRun(void *calls, size_t count, tw_work work, void *context) {
  ++*static_cast<int *>(calls);
  for (size_t index = 0; index < count; ++index)
    work(context, count - 1 - index);
}

TEST_F(HostThreads, OfOneThreadServeNoOther) {
  int ofProcess = 0;
  int ofThread = 0;
  auto runJob = [] { parallelFor(4, 2, [](int64_t, size_t) {}); };
  tw_set_parallel_for(countAndRun, &ofProcess);
  tw_set_thread_parallel_for(countAndRun, &ofThread);
  runJob();
  std::jthread(runJob).join();
  tw_set_thread_parallel_for(nullptr, nullptr);
  runJob();
  EXPECT_EQ(ofThread, 1);
  EXPECT_EQ(ofProcess, 2);
}

TEST_F(HostThreads, MayBeMoreThanTheShares) {
  int calls = 0;
  tw_set_parallel_for(countAndRun, &calls);
  std::vector<int> runs(500);
  parallelFor(std::ssize(runs), 100, [&](int64_t task, size_t) { ++runs.at(task); });
  EXPECT_THAT(runs, Each(1));
}

} // namespace
} // namespace tw::rt
