// Runs in the caller's CUDA stream and memory, against a driver that works only when it is waited
// for.

#include "test/runtime/gpu/cuda/CudaFixture.h"

#include <cstring>
#include <deque>

namespace tw::rt {
namespace {

using namespace test;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

/// One run of the model, with new memory on the device that starts `offset` bytes off alignment.
struct Job {
  explicit Job(const std::vector<int64_t> &ids, size_t offset = 0)
      : rows(std::ssize(ids)), input(fakeAllocate(offset + 8 * rows) + offset),
        output(fakeAllocate(offset + 8 * rows) + offset) {
    if (rows > 0)
      std::memcpy(fakeContents(input), ids.data(), 8 * rows);
  }

  std::string enqueue(const ModelPtr &model, void *stream) {
    tw_tensor ids{"ids", TW_I64, 1, &rows, input};
    auto give = [](void *user, size_t, const tw_tensor *, size_t, void **data) {
      *data = user;
      return true;
    };
    return outcomeOf(tw_model_enqueue(model.get(), &ids, 1, give, output, stream, &pending));
  }

  std::string wait() { return outcomeOf(tw_pending_wait(std::exchange(pending, nullptr))); }

  std::vector<int64_t> results() const {
    std::vector<int64_t> values(rows);
    std::memcpy(values.data(), fakeContents(output), 8 * rows);
    return values;
  }

  int64_t rows;
  void *input, *output;
  tw_pending *pending = nullptr;
};

class Stream : public CudaFixture {
protected:
  void SetUp() override {
    fake.capabilities = {90, 90};
    ASSERT_EQ(load(), "ok");
  }

  void *stream = fakeStream();
};

TEST_F(Stream, ReturnsAtOnceAndCopiesNoTensor) {
  Job job({0, 1, 2});
  std::vector<int64_t> before = job.results();
  ASSERT_EQ(job.enqueue(model, stream), "ok");
  EXPECT_FALSE(tw_pending_is_done(job.pending));
  EXPECT_EQ(job.results(), before);
  EXPECT_EQ(job.wait(), "ok");
  EXPECT_THAT(job.results(), ElementsAre(600, 300, 200));
  EXPECT_EQ(fake.calls["cuMemcpyAsync"], 0);
  EXPECT_EQ(fake.downloadedBytes, 0);
  EXPECT_STREQ(tw_last_run_device(), "cuda:0");
}

TEST_F(Stream, RebindsAGraphToFreshBuffersWhileItIsInFlight) {
  std::deque<Job> jobs;
  for (int64_t id = 0; id < 9; ++id)
    ASSERT_EQ(jobs.emplace_back(std::vector{id % 3, id / 3}).enqueue(model, stream), "ok");
  EXPECT_EQ(fake.calls["cuGraphInstantiateWithFlags"], 1);
  EXPECT_EQ(fake.calls["cuGraphLaunch"], 8);
  // The weight, and one slot, scratch and status word for all.
  EXPECT_EQ(fake.calls["cuMemAlloc_v2"], 4);
  for (int64_t id = 9; id-- > 0;) {
    EXPECT_EQ(jobs[id].wait(), "ok");
    EXPECT_THAT(jobs[id].results(), ElementsAre(600 / (id % 3 + 1), 600 / (id / 3 + 1)));
  }
}

TEST_F(Stream, MakesNothingNewInARepeatedRun) {
  Job job({1, 1});
  for (int call = 0; call < 5; ++call) {
    if (call == 2)
      fake.calls.clear();
    ASSERT_EQ(job.enqueue(model, stream), "ok");
    ASSERT_EQ(job.wait(), "ok");
  }
  for (const char *unused :
       {"cuMemAlloc_v2", "cuMemAllocHost_v2", "cuEventCreate", "cuGraphExecKernelNodeSetParams_v2"})
    EXPECT_EQ(fake.calls[unused], 0) << unused;
}

TEST_F(Stream, LeavesOtherStreamsAndPlainRunsAlone) {
  Job first({0});
  Job second({1});
  ASSERT_EQ(first.enqueue(model, stream), "ok");
  ASSERT_EQ(second.enqueue(model, fakeStream()), "ok");
  EXPECT_EQ(run(100), "ok");
  EXPECT_EQ(second.wait(), "ok");
  EXPECT_FALSE(tw_pending_is_done(first.pending));
  EXPECT_EQ(first.wait(), "ok");
  EXPECT_THAT(first.results(), ElementsAre(600));
  EXPECT_THAT(second.results(), ElementsAre(300));
}

TEST_F(Stream, OrdersAnotherStreamAfterARun) {
  Job first({0});
  Job second({1});
  void *other = fakeStream();
  ASSERT_EQ(first.enqueue(model, stream), "ok");
  ASSERT_EQ(outcomeOf(tw_pending_precede(first.pending, other)), "ok");
  ASSERT_EQ(second.enqueue(model, other), "ok");
  EXPECT_FALSE(tw_pending_is_done(first.pending));
  EXPECT_EQ(second.wait(), "ok");
  EXPECT_TRUE(tw_pending_is_done(first.pending));
  EXPECT_EQ(first.wait(), "ok");
}

TEST_F(Stream, KeepsMemoryThatIsInUseWhenItGrows) {
  Job small({2});
  Job large(validIds(100));
  ASSERT_EQ(small.enqueue(model, stream), "ok");
  ASSERT_EQ(large.enqueue(model, stream), "ok");
  EXPECT_EQ(small.wait(), "ok");
  EXPECT_THAT(small.results(), ElementsAre(200));
  EXPECT_EQ(large.wait(), "ok");
}

TEST_F(Stream, OutlivesItsModel) {
  Job good({2});
  Job bad({3});
  ASSERT_EQ(good.enqueue(model, stream), "ok");
  ASSERT_EQ(bad.enqueue(model, stream), "ok");
  model.reset();
  program.reset();
  EXPECT_THAT(good.results(), ElementsAre(200));
  EXPECT_EQ(good.wait(), "ok");
  EXPECT_EQ(bad.wait(), R"(input: node "Div": integer division by zero)");
}

TEST_F(Stream, GivesEachRunItsOwnFault) {
  std::deque<Job> jobs;
  for (int64_t id : {7, 0, 3, 1})
    ASSERT_EQ(jobs.emplace_back(std::vector{id}).enqueue(model, stream), "ok");
  EXPECT_EQ(jobs[3].wait(), "ok");
  EXPECT_EQ(jobs[2].wait(), R"(input: node "Div": integer division by zero)");
  EXPECT_EQ(jobs[1].wait(), "ok");
  EXPECT_THAT(jobs[0].wait(), StartsWith(R"(input: node "Gather": index 7 is out of range)"));
  EXPECT_EQ(run(1), "ok");
}

TEST_F(Stream, GivesFreedMemoryOutAgainOnlyAfterWaitingForTheDevice) {
  std::map<void *, int> waitsAtLastUse;
  for (int round = 0; round < 1000; ++round) {
    tw_gpu_memory *memory = nullptr;
    ASSERT_EQ(outcomeOf(tw_model_allocate(model.get(), 100 + round % 20, &memory)), "ok");
    int waits = fake.calls["cuCtxSynchronize"];
    auto [last, isNew] = waitsAtLastUse.try_emplace(tw_gpu_memory_address(memory), waits);
    EXPECT_TRUE(isNew || std::exchange(last->second, waits) < waits);
    tw_gpu_memory_free(memory);
  }
  EXPECT_LT(waitsAtLastUse.size(), 100);
  EXPECT_LT(fake.calls["cuCtxSynchronize"], 20);
}

TEST_F(Stream, CopiesUnalignedMemoryOnTheDevice) {
  for (size_t offset : {1, 8}) {
    Job job({2, 0, 1}, offset);
    fake.downloadedBytes = 0;
    ASSERT_EQ(job.enqueue(model, stream), "ok");
    EXPECT_EQ(job.wait(), "ok");
    EXPECT_THAT(job.results(), ElementsAre(200, 600, 300));
    EXPECT_EQ(fake.downloadedBytes, 0);
  }
}

TEST_F(Stream, TakesTheHostsMemoryAndEmptyTensors) {
  std::vector<int64_t> ids = {1, 2};
  std::vector<int64_t> results(2);
  Job job(ids);
  job.input = ids.data();
  job.output = results.data();
  ASSERT_EQ(job.enqueue(model, stream), "ok");
  EXPECT_EQ(job.wait(), "ok");
  EXPECT_THAT(results, ElementsAre(300, 200));

  Job empty({});
  empty.input = empty.output = nullptr;
  ASSERT_EQ(empty.enqueue(model, nullptr), "ok");
  EXPECT_EQ(empty.wait(), "ok");
}

TEST_F(Stream, RefusesWrongPointersAndStreams) {
  auto outcomeWith = [&](void *Job::*field, void *pointer) {
    Job job({0, 1});
    job.*field = pointer;
    return job.enqueue(model, stream);
  };
  EXPECT_EQ(outcomeWith(&Job::input, fakeAllocate(16, 1)),
            R"(input: input "ids" is on cuda:1, but the model is on cuda:0)");
  EXPECT_EQ(outcomeWith(&Job::output, fakeAllocate(16, 1)),
            R"(input: output "y" is on cuda:1, but the model is on cuda:0)");
  EXPECT_EQ(outcomeWith(&Job::output, fakeAllocate(28) + 16),
            R"(input: output "y" needs 16 bytes, but its allocation ends after 12)");

  Job job({0});
  EXPECT_EQ(job.enqueue(model, fakeStream(1)),
            "usage: the stream is not of the primary context of cuda:0");
  EXPECT_THAT(job.enqueue(model, fakeStream(0, /*isCapturing=*/true)),
              StartsWith("usage: the stream is being captured"));
  job.output = job.input;
  EXPECT_THAT(job.enqueue(model, stream), HasSubstr(R"(output "y" overlaps input "ids")"));
  EXPECT_EQ(job.pending, nullptr);
}

TEST_F(Stream, RecoversFromAFailureOfAnyCall) {
  for (const char *function : {"cuStreamGetCtx", "cuPointerGetAttributes", "cuStreamWaitEvent",
                               "cuMemAlloc_v2", "cuMemcpyAsync", "cuGraphLaunch", "cuEventCreate",
                               "cuMemAllocHost_v2", "cuLaunchKernelEx", "cuEventRecord"}) {
    SCOPED_TRACE(function);
    ASSERT_EQ(load(), "ok");
    Job earlier({1});
    Job job({7}, /*offset=*/8);
    ASSERT_EQ(earlier.enqueue(model, stream), "ok");
    fake.failures = {{function, cuda::OutOfMemory}};
    EXPECT_THAT(job.enqueue(model, stream), StartsWith("system: cuda:0: cannot "));
    fake.failures.clear();
    EXPECT_EQ(earlier.wait(), "ok");
    EXPECT_THAT(earlier.results(), ElementsAre(300));
    ASSERT_EQ(earlier.enqueue(model, stream), "ok");
    EXPECT_EQ(earlier.wait(), "ok");
  }
}

TEST_F(Stream, ReportsALostContextAtTheWait) {
  Job job({0});
  ASSERT_EQ(job.enqueue(model, stream), "ok");
  fake.failures = {{"cuEventSynchronize", cuda::IllegalAddress}};
  EXPECT_EQ(job.wait(), "system: cuda:0: cannot finish its work: on cue (CUDA error 700)");
  EXPECT_THAT(job.enqueue(model, stream), StartsWith("system: cuda:0 cannot be used"));
}

TEST_F(Stream, OfARoutedModelAlwaysUsesTheGpu) {
  loadRouted();
  EXPECT_STREQ(tw_model_gpu(model.get()), "cuda:0");
  Job job({1});
  ASSERT_EQ(job.enqueue(model, stream), "ok");
  EXPECT_EQ(job.wait(), "ok");
  EXPECT_THAT(job.results(), ElementsAre(300));
  fake.failures = {{"cuGraphLaunch", cuda::LaunchOutOfResources}};
  EXPECT_THAT(job.enqueue(model, stream), StartsWith("system: cuda:0: cannot launch"));
}

TEST_F(Stream, NeedsACudaDevice) {
  tw_gpu_memory *memory = nullptr;
  ASSERT_EQ(outcomeOf(tw_model_allocate(model.get(), 8, &memory)), "ok");
  EXPECT_NE(fakeContents(tw_gpu_memory_address(memory)), nullptr);
  tw_gpu_memory_free(memory);
  EXPECT_THAT(outcomeOf(tw_model_allocate(model.get(), SIZE_MAX, &memory)),
              HasSubstr("the limit for one allocation"));

  model = modelOf(std::make_shared<CpuProgram>(std::make_shared<Executable>(executable)));
  EXPECT_EQ(tw_model_gpu(model.get()), nullptr);
  std::string refusal = "usage: device memory and streams need a model on a CUDA device, but this "
                        "one runs on the CPU";
  EXPECT_EQ(Job({0}).enqueue(model, stream), refusal);
  EXPECT_EQ(outcomeOf(tw_model_allocate(model.get(), 8, &memory)), refusal);
}

} // namespace
} // namespace tw::rt
