// Choosing a device through the C API, against a CUDA driver whose kernels do nothing.

#include "tenweld/compiler.h"
#include "test/runtime/CApiSupport.h"
#include "test/runtime/gpu/cuda/FakeCuda.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace tw::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;
using testing::StartsWith;

constexpr const char *square = R"(
tw.graph(%x: f32[n, n]) {
  %0 = tw.matmul %x, %x : f32[n, n], f32[n, n] -> f32[n, n]
  tw.output ["y"] %0 : f32[n, n]
})";

constexpr const char *halves = R"(
tw.graph(%a: f16[m, k], %b: f16[k, 64]) {
  %0 = tw.matmul %a, %b : f16[m, k], f16[k, 64] -> f16[m, 64]
  tw.output ["y"] %0 : f16[m, 64]
})";

class Device : public testing::Test {
protected:
  // The library looks for devices once, so every test has the same ones.
  Device() { fakeCuda() = {.capabilities = {86, 90, 75, 100}}; }

  std::string compile(const char *device, const char *arch = nullptr, bool aheadOfTime = false) {
    std::string path = testing::TempDir() + "tenweld-" + std::to_string(::getpid()) + ".mlir";
    std::ofstream(path) << source;
    tw_compile_options options{.struct_size = sizeof(options),
                               .device = device,
                               .arch = arch,
                               .threads = 1,
                               .ahead_of_time = aheadOfTime};
    tw_model *result = nullptr;
    tw_error *error = tw_compile_file(path.c_str(), &options, &result);
    model.reset(result);
    std::filesystem::remove(path);
    return error ? outcomeOf(error) : tw_model_device(result);
  }

  /// Saves the model, and replaces it by what is loaded from that file.
  std::string reload(const char *device) {
    std::string path = testing::TempDir() + "tenweld-" + std::to_string(::getpid()) + ".twm";
    EXPECT_EQ(outcomeOf(tw_model_save(model.get(), path.c_str())), "ok");
    tw_load_options options{.struct_size = sizeof(options), .device = device, .threads = 1};
    tw_model *result = nullptr;
    tw_error *error = tw_load_file(path.c_str(), &options, &result);
    std::filesystem::remove(path);
    if (error)
      return outcomeOf(error);
    model.reset(result);
    return tw_model_device(result);
  }

  std::vector<float> squareOnes(int64_t n) {
    return floatResult(model, {floats("x", {n, n}, std::vector<float>(n * n, 1))});
  }

  /// The kernels that a run of `halves` at these sizes launches.
  std::map<std::string, test::FakeCuda::Launch> launchesAt(int64_t m, int64_t k) {
    fakeCuda().launches.clear();
    auto zeros = [](const char *name, int64_t rows, int64_t columns) {
      return HostTensor{name, TW_F16, {rows, columns}, std::vector<std::byte>(2 * rows * columns)};
    };
    EXPECT_EQ(runModel(model, {zeros("a", m, k), zeros("b", k, 64)}).outcome, "ok");
    return fakeCuda().launches;
  }

  const char *source = square;
  ModelPtr model;
};

TEST_F(Device, IsChosenByName) {
  EXPECT_EQ(compile(nullptr), "cpu");
  EXPECT_EQ(compile("cuda"), "cuda:0");
  EXPECT_EQ(compile("cuda:1", "sm_90"), "cuda:1");
  squareOnes(2);
  EXPECT_STREQ(tw_last_run_device(), "cuda:1");
}

TEST_F(Device, ThatWasNamedFailsWithTheCause) {
  for (const char *name : {"gpu", "cuda:", "cuda:-1", "cuda:1x", "cpu:0", "auto:0", ":0"})
    EXPECT_THAT(compile(name), StartsWith("usage: unknown device")) << name;
  EXPECT_EQ(compile("cuda:4"), "usage: there is no device cuda:4; the last is cuda:3");
  EXPECT_THAT(compile("cuda:2"), StartsWith("system: cuda:2 (Fake 2) cannot be used: it is sm_75"));
  EXPECT_EQ(compile("cuda", "sm_90"), "usage: cuda:0 is sm_86, so it cannot run sm_90 code");
  fakeCuda().failures = {{"cuModuleLoadDataEx", rt::cuda::InvalidPtx}};
  EXPECT_THAT(compile("cuda"), StartsWith("system: cuda:0: cannot load the model's kernels"));
}

TEST_F(Device, OfAFileMustRunItsCode) {
  ASSERT_EQ(compile("cuda", "sm_90,sm_120", /*aheadOfTime=*/true), "cuda:0");
  EXPECT_THAT(runModel(model, {floats("x", {1, 1}, {1})}).outcome, HasSubstr("saved and loaded"));
  EXPECT_THAT(reload(nullptr), HasSubstr("cuda:0 (Fake 0) cannot run the model's code, which is "
                                         "for cuda (sm_120), cuda (sm_90)"));
  EXPECT_THAT(reload("cpu"), HasSubstr("cannot run the model's code"));
  ASSERT_EQ(reload("cuda:1"), "cuda:1");
  squareOnes(2);
  EXPECT_STREQ(tw_last_run_device(), "cuda:1");
}

TEST_F(Device, MustBeHopperForHoppersOwnCode) {
  source = halves;
  EXPECT_EQ(compile("cuda:3", "sm_90a"), "usage: cuda:3 is sm_100, so it cannot run sm_90a code");
  ASSERT_EQ(compile("cuda", "sm_90a", /*aheadOfTime=*/true), "cuda:0");
  for (const char *other : {"cuda:0", "cuda:3"})
    EXPECT_THAT(reload(other),
                HasSubstr("cannot run the model's code, which is for cuda (sm_90a)"));
  EXPECT_EQ(reload("cuda:1"), "cuda:1");

  // A later GPU passes over it for the file's other code.
  ASSERT_EQ(compile("cuda", nullptr, /*aheadOfTime=*/true), "cuda:0");
  ASSERT_EQ(reload("cuda:3"), "cuda:3");
  EXPECT_THAT(launchesAt(70, 4096), ElementsAre(Key("k0_product"), Key("k0_product_finish")));
}

TEST_F(Device, RunsTheVariantThatSuitsTheCall) {
  source = halves;
  // The result and two symbols. The operands are reached through their tensor maps.
  fakeCuda().kernels["k0_product"] = {.parameters = 3, .tensorMaps = 2};
  ASSERT_EQ(compile("cuda", nullptr, /*aheadOfTime=*/true), "cuda:0");
  ASSERT_EQ(reload("cuda:1"), "cuda:1");

  test::FakeCuda::Launch small = launchesAt(70, 4096).at("k0_product");
  EXPECT_EQ(small.groups, 16);
  EXPECT_EQ(small.clusterSize, 8U);
  EXPECT_THAT(small.tensorMaps.at(0).extents, ElementsAre(4096, 70, 0, 0, 0));
  EXPECT_THAT(small.tensorMaps.at(1).extents, ElementsAre(64, 4096, 0, 0, 0));
  EXPECT_THAT(launchesAt(10560, 8), ElementsAre(Key("k0_product")));
  EXPECT_THAT(launchesAt(10561, 8), ElementsAre(Key("k0_product_variant1")));
  // The last variant takes rows that TMA cannot.
  EXPECT_THAT(launchesAt(70, 12), ElementsAre(Key("k0_product_variant2")));

  // The older GPU gets the file's other code, whose split has a second stage.
  ASSERT_EQ(compile("cuda", nullptr, /*aheadOfTime=*/true), "cuda:0");
  fakeCuda().kernels.clear();
  ASSERT_EQ(reload("cuda:0"), "cuda:0");
  EXPECT_THAT(launchesAt(70, 4096), ElementsAre(Key("k0_product"), Key("k0_product_finish")));
  EXPECT_THAT(launchesAt(70, 64), ElementsAre(Key("k0_product")));
}

TEST_F(Device, AutoIsSavedWithTheCodeOfBoth) {
  for (bool aheadOfTime : {false, true}) {
    ASSERT_EQ(compile("auto", nullptr, aheadOfTime), "auto");
    ASSERT_EQ(reload(nullptr), "auto");
    EXPECT_THAT(squareOnes(4), Each(4));
    EXPECT_EQ(reload("cuda"), "cuda:0");
  }
}

TEST_F(Device, AutoRoutesEachCall) {
  ASSERT_EQ(compile("auto"), "auto");
  EXPECT_THAT(squareOnes(4), Each(4));
  EXPECT_STREQ(tw_last_run_device(), "cpu");
  EXPECT_EQ(tw_last_run_fallback(), nullptr);

  fakeCuda().failures = {{"cuLaunchKernelEx", rt::cuda::LaunchOutOfResources}};
  EXPECT_THAT(squareOnes(512), Each(512));
  EXPECT_STREQ(tw_last_run_device(), "cpu");
  EXPECT_THAT(tw_last_run_fallback(), HasSubstr("cannot launch kernel"));

  fakeCuda().failures.clear();
  squareOnes(512);
  EXPECT_STREQ(tw_last_run_device(), "cuda:0");
  EXPECT_EQ(tw_last_run_fallback(), nullptr);
  EXPECT_EQ(tw_model_compilations(model.get()), 1U);
}

TEST_F(Device, IsDescribedWithTheMachine) {
  tw_machine *machine = nullptr;
  ASSERT_EQ(outcomeOf(tw_describe_machine(&machine)), "ok");
  EXPECT_THAT(tw_machine_cpu(machine)->features, HasSubstr("sse4.2"));
  ASSERT_GE(tw_machine_gpu_count(machine), 3U);
  const tw_gpu_info &second = *tw_machine_gpu(machine, 1);
  EXPECT_STREQ(second.device, "cuda:1");
  EXPECT_STREQ(second.arch, "sm_90");
  EXPECT_STREQ(second.language, "ptx");
  EXPECT_EQ(second.problem, nullptr);
  EXPECT_EQ(second.shared_bytes, 48 * 1024);
  EXPECT_THAT(tw_machine_gpu(machine, 2)->problem, HasSubstr("needs sm_80"));
  EXPECT_EQ(tw_machine_gpu(machine, tw_machine_gpu_count(machine)), nullptr);
  tw_machine_free(machine);
}

} // namespace
} // namespace tw::test
