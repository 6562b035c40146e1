// CUDA and routing, against a driver that fails on cue.

#include "test/runtime/gpu/cuda/CudaFixture.h"

#include <sys/wait.h>
#include <unistd.h>

#include <thread>

namespace tw::rt {
namespace {

using namespace test;
using testing::DoubleEq;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

using Cuda = CudaFixture;

TEST_F(Cuda, SaysWhyItIsMissing) {
  GpuApi absent = discoverCuda("libtenweld-absent.so");
  EXPECT_THAT(absent.reason, StartsWith("no driver: libtenweld-absent.so"));
  EXPECT_THAT(absent.fix, HasSubstr("install NVIDIA's driver"));

  auto reasonWith = [&](FakeCuda state) {
    fake = std::move(state);
    GpuApi found = discoverCuda("libcuda.so.1");
    EXPECT_TRUE(found.gpus.empty());
    return found.reason + "; " + found.fix;
  };
  EXPECT_THAT(reasonWith({.version = 11080}),
              StartsWith("driver too old: it has CUDA 11.8, and Tenweld needs CUDA 12.0; update"));
  EXPECT_THAT(reasonWith({.capabilities = {}}),
              AllOf(StartsWith("no device"), HasSubstr("CUDA_VISIBLE_DEVICES")));
  EXPECT_THAT(reasonWith({.failures = {{"cuInit", cuda::SystemDriverMismatch}}}),
              StartsWith("driver failed: on cue (CUDA error 803); reboot"));
  EXPECT_THAT(reasonWith({.failures = {{"cuDriverGetVersion", cuda::StubLibrary}}}),
              StartsWith("no driver: libcuda.so.1 is the CUDA toolkit's stub"));
}

TEST_F(Cuda, DescribesDevicesWithoutAContext) {
  fake.capabilities = {75, 90};
  EXPECT_THAT(load(), StartsWith("system: cuda:0 (Fake 0) cannot be used: it is sm_75"));
  const GpuInfo &second = api.gpus.at(1)->info;
  EXPECT_EQ(second.device, "cuda:1");
  EXPECT_EQ(second.driver, "CUDA 12.4");
  EXPECT_EQ(second.computeCapability, 90);
  EXPECT_EQ(second.problem, "");
  // 100 units of 128 lanes at 1.5 GHz, and a bus of 512 bytes at twice 2 GHz.
  EXPECT_EQ(second.flopsPerSecond, 38.4e12);
  EXPECT_EQ(second.bytesPerSecond, 2.048e12);
  EXPECT_EQ(fake.calls["cuDevicePrimaryCtxRetain"], 0);
}

TEST_F(Cuda, UploadsAWeightOnceForAllPrograms) {
  ASSERT_EQ(load(), "ok");
  ProgramRef first = program;
  ASSERT_EQ(load(), "ok");
  EXPECT_EQ(fake.uploadedBytes, sizeof(divisors));
  std::weak_ptr onHost = executable.weights[0].data;
  executable = {};
  EXPECT_TRUE(onHost.expired());
  EXPECT_EQ(run(5), "ok");
}

TEST_F(Cuda, ReplaysARepeatedShapeAndAllocatesNothing) {
  ASSERT_EQ(load(), "ok");
  EXPECT_EQ(run(5), "ok");
  EXPECT_STREQ(tw_last_run_device(), "cuda:0");
  fake.calls.clear();
  fake.uploadedBytes = 0;
  for (int64_t first : {1, 2, 0})
    EXPECT_EQ(run(5, first), "ok");
  EXPECT_EQ(fake.calls["cuGraphInstantiateWithFlags"], 1);
  EXPECT_EQ(fake.calls["cuGraphLaunch"], 3);
  EXPECT_EQ(fake.uploadedBytes, sizeof(int64_t) * 5 * 3);
  for (const char *unused :
       {"cuLaunchKernelEx", "cuMemAlloc_v2", "cuStreamCreate", "cuGraphExecKernelNodeSetParams_v2"})
    EXPECT_EQ(fake.calls[unused], 0) << unused;
}

TEST_F(Cuda, RebindsAGraphWhenMemoryMoves) {
  ASSERT_EQ(load(), "ok");
  for (int64_t rows : {2, 2, 100})
    EXPECT_EQ(run(rows), "ok");
  EXPECT_EQ(run(2, 1), "ok");
  EXPECT_EQ(run(2, 2), "ok");
  EXPECT_EQ(fake.calls["cuGraphInstantiateWithFlags"], 1);
  EXPECT_EQ(fake.calls["cuGraphExecKernelNodeSetParams_v2"], 2);
}

TEST_F(Cuda, GivesTheStepsOfAStateOneGraphForEverySize) {
  ASSERT_EQ(load(), "ok");
  tw_state *state = nullptr;
  ASSERT_EQ(outcomeOf(tw_state_create(model.get(), nullptr, 0, &state)), "ok");
  for (int64_t rows = 1; rows <= 20; ++rows) {
    HostTensor input = integers("ids", {rows}, validIds(rows));
    tw_tensor view = input.view();
    std::vector<HostTensor> outputs;
    EXPECT_EQ(outcomeOf(tw_state_run(state, &view, 1, appendOutput, &outputs)), "ok");
    EXPECT_EQ(outputs.at(0).elements<int64_t>().back(), dividend / divisors.at((rows - 1) % 3));
  }
  tw_state_free(state);
  EXPECT_EQ(fake.calls["cuGraphInstantiateWithFlags"], 1);
  EXPECT_EQ(fake.calls["cuGraphLaunch"], 19);
}

TEST_F(Cuda, KeepsTheGraphsOfTheLatestShapes) {
  ASSERT_EQ(load(), "ok");
  for (int64_t rows = 200; rows > 1; --rows)
    for (int64_t each : {rows, rows, int64_t{1}})
      ASSERT_EQ(run(each), "ok");
  EXPECT_EQ(fake.calls["cuGraphInstantiateWithFlags"], 200);
  EXPECT_EQ(fake.calls["cuGraphExecDestroy"], 200 - 64);
}

TEST_F(Cuda, LaunchesNothingForEmptyTensors) {
  ASSERT_EQ(load(), "ok");
  EXPECT_EQ(run(0), "ok");
  EXPECT_THAT(profileQuotients(model, {}), ElementsAre(0, 0));
  EXPECT_EQ(fake.calls["cuLaunchKernelEx"], 0);
}

TEST_F(Cuda, ReportsFaultsAndGoesOn) {
  ASSERT_EQ(load(), "ok");
  EXPECT_EQ(runQuotients(model, {0, 7}),
            R"(input: node "Gather": index 7 is out of range [-4, 3] for an axis of size 4)");
  EXPECT_EQ(runQuotients(model, {0, 3}), R"(input: node "Div": integer division by zero)");
  EXPECT_EQ(run(2), "ok");
}

TEST_F(Cuda, ProfilesByTheDevicesClock) {
  ASSERT_EQ(load(), "ok");
  EXPECT_THAT(profileQuotients(model, validIds(5)), ElementsAre(DoubleEq(5e-3), DoubleEq(5e-3)));
}

TEST_F(Cuda, GivesConcurrentCallsTheirOwnMemory) {
  ASSERT_EQ(load(), "ok");
  std::vector<std::jthread> threads;
  for (int64_t first : {0, 1, 2, 3})
    threads.emplace_back([&, first] {
      for (int64_t call = 0; call < 200; ++call)
        EXPECT_EQ(run(1 + call % 7, first), "ok");
    });
}

TEST_F(Cuda, ReportsAFailedLoadWithTheLog) {
  fake.failures = {{"cuModuleLoadDataEx", cuda::InvalidPtx}};
  EXPECT_EQ(load(), "system: cuda:0: cannot load the model's kernels: on cue (CUDA error 218)\n"
                    "line 1: syntax error");
  fake.failures = {{"cuDevicePrimaryCtxRetain", cuda::OutOfMemory}};
  api = {};
  EXPECT_EQ(load(), "system: cuda:0: cannot make a context: out of memory (CUDA error 2)");
  fake.failures.clear();
  EXPECT_EQ(load(), "ok");
}

TEST_F(Cuda, RecoversFromAFailureOfAnyCall) {
  for (const char *function :
       {"cuMemAlloc_v2", "cuStreamCreate", "cuMemcpyHtoDAsync_v2", "cuLaunchKernelEx",
        "cuMemcpyDtoHAsync_v2", "cuStreamSynchronize", "cuGraphCreate", "cuGraphAddKernelNode_v2",
        "cuGraphInstantiateWithFlags", "cuGraphLaunch"}) {
    SCOPED_TRACE(function);
    ASSERT_EQ(load(), "ok");
    if (std::string_view(function).starts_with("cuGraph"))
      EXPECT_EQ(run(3), "ok");
    fake.failures = {{function, cuda::OutOfMemory}};
    EXPECT_THAT(run(3), AllOf(StartsWith("system: cuda:0: cannot "), HasSubstr("out of memory")));
    fake.failures.clear();
    EXPECT_EQ(run(3), "ok");
    EXPECT_EQ(run(3), "ok");
  }
}

TEST_F(Cuda, StaysWithinTheDevicesLimits) {
  fake.maxGroups = 10;
  fake.memoryBytes = 160;
  fake.maxGroupSizeOfKernels = 64;
  ASSERT_EQ(load(), "ok");
  EXPECT_EQ(run(10), "ok");
  EXPECT_EQ(run(11), R"(system: cuda:0: kernel "gather" needs 11 groups, but the limit is 10)");
  EXPECT_EQ(run(21),
            "system: cuda:0: a tensor needs 168 bytes, but the limit for one allocation is 160");
  executable.launches[1].groupSize = 128;
  EXPECT_THAT(load(), HasSubstr(R"("div" needs groups of 128 threads, but has registers for 64)"));
  executable.launches[1].groupSize = 2048;
  EXPECT_THAT(load(), HasSubstr(R"("div" needs groups of 2048 threads, but the limit is 1024)"));
}

class Routing : public Cuda {
protected:
  static constexpr int64_t small = 1, large = 1000;

  void SetUp() override {
    executable = quotients({GpuImage::Ptx, "ptx"}, /*flopsPerRow=*/100'000);
    loadRouted();
  }

  /// Runs, and gives the device and the reason for a fallback.
  std::string routeOf(int64_t rows) {
    EXPECT_EQ(run(rows), "ok");
    const char *fallback = tw_last_run_fallback();
    return tw_last_run_device() + (fallback ? std::string(", after ") + fallback : "");
  }
};

TEST_F(Routing, SendsOnlyLargeCallsToTheGpu) {
  fake.calls.clear();
  EXPECT_EQ(routeOf(small), "cpu");
  EXPECT_THAT(fake.calls, testing::IsEmpty());
  EXPECT_EQ(routeOf(large), "cuda:0");
}

TEST_F(Routing, KeepsACallThatIsAllTransferOnTheCpu) {
  executable.sizeOps[2].constant = 1;
  loadRouted();
  EXPECT_EQ(routeOf(100'000), "cpu");
}

TEST_F(Routing, FinishesOnTheCpuAndSaysSo) {
  fake.failures = {{"cuMemAlloc_v2", cuda::OutOfMemory}};
  EXPECT_EQ(routeOf(large),
            "cpu, after cuda:0: cannot allocate 8000 bytes: out of memory (CUDA error 2)");
  fake.failures = {{"cuLaunchKernelEx", cuda::LaunchOutOfResources}};
  EXPECT_THAT(routeOf(large), StartsWith(R"(cpu, after cuda:0: cannot launch kernel "gather")"));
  fake.failures.clear();
  EXPECT_EQ(routeOf(large), "cuda:0");
}

TEST_F(Routing, ServesAModelThatTheGpuCouldNotLoad) {
  fake.failures = {{"cuModuleLoadDataEx", cuda::InvalidPtx}};
  loadRouted();
  EXPECT_EQ(routeOf(small), "cpu");
  EXPECT_THAT(routeOf(large), StartsWith("cpu, after cuda:0: cannot load the model's kernels"));
}

TEST_F(Routing, RetiresTheGpuAfterThreeFailuresInARow) {
  auto failTimes = [&](int times) {
    fake.failures = {{"cuStreamSynchronize", cuda::OutOfMemory}};
    while (times-- > 0)
      EXPECT_THAT(routeOf(large), StartsWith("cpu, after cuda:0: cannot finish"));
    fake.failures.clear();
  };
  for (int times : {2, 2}) {
    failTimes(times);
    EXPECT_EQ(routeOf(large), "cuda:0");
  }
  failTimes(3);
  fake.calls.clear();
  EXPECT_THAT(routeOf(large), StartsWith("cpu, after the GPU is left alone after 3 failures in a "
                                         "row; the last was cuda:0: cannot finish"));
  EXPECT_THAT(fake.calls, testing::IsEmpty());
}

TEST_F(Routing, RetiresAPoisonedGpuForEveryModel) {
  fake.failures = {{"cuLaunchKernelEx", cuda::IllegalAddress}};
  EXPECT_THAT(routeOf(large), HasSubstr("CUDA error 700"));
  fake.failures.clear();
  fake.calls.clear();
  EXPECT_THAT(routeOf(large), StartsWith("cpu, after cuda:0 cannot be used until the process"));
  EXPECT_THAT(load(), AllOf(StartsWith("system: cuda:0 cannot be used"), HasSubstr("error 700")));
  EXPECT_THAT(fake.calls, testing::IsEmpty());
}

TEST_F(Routing, NeverCallsTheDriverInAChildOfFork) {
  ASSERT_EQ(routeOf(large), "cuda:0");
  pid_t child = ::fork();
  if (child == 0) {
    ::alarm(20);
    fake.calls.clear();
    EXPECT_THAT(routeOf(large),
                StartsWith("cpu, after cuda:0 cannot be used: this process is a child of fork"));
    EXPECT_THAT(load(), HasSubstr("child of fork"));
    model.reset();
    EXPECT_THAT(fake.calls, testing::IsEmpty());
    ::_exit(HasFailure() ? 1 : 0);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(routeOf(large), "cuda:0");
}

TEST_F(Routing, DoesNotBlameTheGpuForBadInput) {
  std::vector<int64_t> ids = validIds(large);
  ids.back() = 3;
  for (int call = 0; call < Router::maxFailures; ++call)
    EXPECT_EQ(runQuotients(model, ids), R"(input: node "Div": integer division by zero)");
  EXPECT_EQ(routeOf(large), "cuda:0");
}

} // namespace
} // namespace tw::rt
