// The shared pool: every task once, within the limit on threads, whatever else goes on.

#include "runtime/ThreadPool.h"

#include <gmock/gmock.h>

#include <sys/wait.h>
#include <unistd.h>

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
  pid_t child = ::fork();
  if (child == 0) {
    ::alarm(20);
    meet(3);
    ::_exit(0);
  }
  forked.count_down();
  int status = -1;
  ASSERT_EQ(::waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

} // namespace
} // namespace tw::rt
