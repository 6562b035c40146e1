// CUDA and routing, against a driver that fails on cue.

#include "runtime/CpuProgram.h"
#include "runtime/gpu/GpuProgram.h"
#include "runtime/gpu/Router.h"
#include "test/runtime/gpu/FakeCuda.h"
#include "test/runtime/gpu/Quotients.h"

#include <bit>
#include <thread>

namespace tw::rt {
namespace {

using namespace test;
using testing::DoubleEq;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

void lookUp(void *const *buffers, const int64_t *, int64_t row, void *, Fault *fault) {
  int64_t id = static_cast<const int64_t *>(buffers[0])[row];
  if (id >= std::ssize(divisors))
    *fault = {1, std::exchange(id, 0), divisors.size()};
  static_cast<int64_t *>(buffers[2])[row] = static_cast<const int64_t *>(buffers[1])[id];
}

void divide(void *const *buffers, const int64_t *, int64_t row, void *, Fault *fault) {
  EXPECT_EQ(buffers[1], nullptr);
  if (int64_t divisor = static_cast<const int64_t *>(buffers[0])[row])
    static_cast<int64_t *>(buffers[2])[row] = dividend / divisor;
  else
    fault->site = 1;
}

/// A CPU kernel with three buffers and one symbol, behind the parameters of a GPU's.
FakeCuda::Kernel asGpuKernel(KernelFunction kernel) {
  return {
      5, 7, [kernel](std::span<const uint64_t> arguments, int64_t groups) {
        std::array buffers{std::bit_cast<void *>(arguments[0]), std::bit_cast<void *>(arguments[1]),
                           std::bit_cast<void *>(arguments[2])};
        auto *shared = std::bit_cast<Fault *>(arguments[4]);
        EXPECT_EQ(arguments[6], static_cast<uint64_t>(groups));
        for (int64_t row = 0; row < groups; ++row) {
          Fault fault;
          kernel(buffers.data(), nullptr, row, nullptr, &fault);
          if (fault.site != 0 && shared->site == 0)
            *shared = {fault.site + static_cast<int64_t>(arguments[5]), fault.index, fault.size};
        }
      }};
}

class Cuda : public testing::Test {
protected:
  Cuda() { fake = {.kernels = {{"lookUp", asGpuKernel(lookUp)}, {"divide", asGpuKernel(divide)}}}; }

  void TearDown() override {
    model.reset();
    program.reset();
    EXPECT_EQ(fake.liveObjects, 0);
    EXPECT_EQ(fake.pushedContexts, 0);
  }

  Gpu &gpu() {
    if (api.gpus.empty())
      api = discoverCuda("libcuda.so.1");
    return *api.gpus.at(0);
  }

  std::string load() {
    Failure failure = loadOnGpu(gpu(), executable, program);
    if (!failure)
      model = modelOf(program);
    return outcomeOf(failure.release());
  }

  std::string run(int64_t rows, int64_t first = 0) {
    return runQuotients(model, validIds(rows, first));
  }

  FakeCuda &fake = fakeCuda();
  Executable executable = quotients({GpuImage::Ptx, "ptx"});
  GpuApi api;
  ProgramRef program;
  ModelPtr model;
};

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
       {"cuLaunchKernel", "cuMemAlloc_v2", "cuStreamCreate", "cuGraphExecKernelNodeSetParams_v2"})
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
  EXPECT_EQ(fake.calls["cuLaunchKernel"], 0);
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
       {"cuMemAlloc_v2", "cuStreamCreate", "cuMemcpyHtoDAsync_v2", "cuLaunchKernel",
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
    executable.launches[0].function = lookUp;
    executable.launches[1].function = divide;
    makeModel();
  }

  void makeModel() {
    Failure obstacle = loadOnGpu(gpu(), executable, program);
    model.reset();
    router = std::make_unique<Router>(gpu());
    model =
        modelOf(router->join(std::make_shared<CpuProgram>(std::make_shared<Executable>(executable)),
                             std::move(program), std::move(obstacle)));
  }

  /// Runs, and gives the device and the reason for a fallback.
  std::string routeOf(int64_t rows) {
    EXPECT_EQ(run(rows), "ok");
    const char *fallback = tw_last_run_fallback();
    return tw_last_run_device() + (fallback ? std::string(", after ") + fallback : "");
  }

  std::unique_ptr<Router> router;
};

TEST_F(Routing, SendsOnlyLargeCallsToTheGpu) {
  fake.calls.clear();
  EXPECT_EQ(routeOf(small), "cpu");
  EXPECT_THAT(fake.calls, testing::IsEmpty());
  EXPECT_EQ(routeOf(large), "cuda:0");
}

TEST_F(Routing, KeepsACallThatIsAllTransferOnTheCpu) {
  executable.sizeOps[2].constant = 1;
  makeModel();
  EXPECT_EQ(routeOf(100'000), "cpu");
}

TEST_F(Routing, FinishesOnTheCpuAndSaysSo) {
  fake.failures = {{"cuMemAlloc_v2", cuda::OutOfMemory}};
  EXPECT_EQ(routeOf(large),
            "cpu, after cuda:0: cannot allocate 8000 bytes: out of memory (CUDA error 2)");
  // By then the caller has given the output, and must not be asked again.
  fake.failures = {{"cuLaunchKernel", cuda::LaunchOutOfResources}};
  EXPECT_THAT(routeOf(large), StartsWith(R"(cpu, after cuda:0: cannot launch kernel "gather")"));
  fake.failures.clear();
  EXPECT_EQ(routeOf(large), "cuda:0");
}

TEST_F(Routing, ServesAModelThatTheGpuCouldNotLoad) {
  fake.failures = {{"cuModuleLoadDataEx", cuda::InvalidPtx}};
  makeModel();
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
  fake.failures = {{"cuLaunchKernel", cuda::IllegalAddress}};
  EXPECT_THAT(routeOf(large), HasSubstr("CUDA error 700"));
  fake.failures.clear();
  fake.calls.clear();
  EXPECT_THAT(routeOf(large), StartsWith("cpu, after cuda:0 cannot be used until the process"));
  EXPECT_THAT(load(), AllOf(StartsWith("system: cuda:0 cannot be used"), HasSubstr("error 700")));
  EXPECT_THAT(fake.calls, testing::IsEmpty());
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
