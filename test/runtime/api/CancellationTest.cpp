// Cancelling a run through the C API.

#include "runtime/cpu/CpuProgram.h"
#include "runtime/support/LargeStack.h"
#include "test/runtime/CApiSupport.h"
#include "test/runtime/PlainModel.h"

#include <ucontext.h>

#include <thread>

namespace tw::rt {
namespace {

using namespace test;

std::atomic<int64_t> tasksRun = 0;

/// It has a launch with a task for each row of its input, and repeats it once for each column.
ModelPtr makeModel(size_t threads) {
  auto count = [](void *const *, const int64_t *, int64_t, void *, Fault *) { ++tasksRun; };
  enum : uint8_t { Rows, Columns, Counter, Zero };
  Executable executable{.symbols = {"rows", "columns", "step"}, .sizeOps = {{}}};
  executable.inputs = {{"x", TW_F32, {Zero, Rows, Columns}}};
  executable.launches = {{.function = count, .tasks = Rows, .scratchBytes = Zero}};
  executable.loops = {{0, 1, Columns, Counter}};
  auto program = std::make_shared<CpuProgram>(std::make_shared<Executable>(std::move(executable)));
  return ModelPtr(new PlainModel(program, threads, "cpu"));
}

std::string run(const ModelPtr &model, int64_t tasks, int64_t steps) {
  return runModel(model, {floats("x", {0, tasks, steps}, {})}).outcome;
}

bool isSet(void *flag) { return *static_cast<std::atomic<bool> *>(flag); }

TEST(Cancellation, AnotherThreadStopsARunAndTheModelGoesOn) {
  for (size_t threads : {1, 2}) {
    ModelPtr model = makeModel(threads);
    std::atomic<bool> stops = false;
    tasksRun = 0;
    std::jthread canceller([&] {
      while (tasksRun == 0)
        std::this_thread::yield();
      stops = true;
    });
    tw_set_cancel_check(isSet, &stops);
    EXPECT_EQ(run(model, 1000, int64_t{1} << 40), "cancelled: the call was cancelled");
    stops = false;
    tasksRun = 0;
    EXPECT_EQ(run(model, 3, 5), "ok");
    EXPECT_EQ(tasksRun, 15);
    tw_set_cancel_check(nullptr, nullptr);
  }
}

TEST(Cancellation, ReachesWorkThatACoroutineMovedToALargeStack) {
  static std::string outcome;
  auto coroutine = [] {
    outcome = outcomeOf(atBoundary([caller = std::this_thread::get_id()] {
      return withLargeStack([&] {
        EXPECT_NE(std::this_thread::get_id(), caller);
        while (!isCancelled())
          std::this_thread::yield();
        return fail(TW_ERROR_MODEL, "it was cut short");
      });
    }));
  };
  std::vector<char> stack(size_t{256} << 10);
  ucontext_t outer;
  ucontext_t inner;
  ASSERT_EQ(::getcontext(&inner), 0);
  inner.uc_stack = {.ss_sp = stack.data(), .ss_size = stack.size()};
  inner.uc_link = &outer;
  ::makecontext(&inner, coroutine, 0);
  std::atomic<bool> stops = true;
  tw_set_cancel_check(isSet, &stops);
  ASSERT_EQ(::swapcontext(&outer, &inner), 0);
  tw_set_cancel_check(nullptr, nullptr);
  EXPECT_EQ(outcome, "cancelled: the call was cancelled");
}

} // namespace
} // namespace tw::rt
