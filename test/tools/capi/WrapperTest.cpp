// The C++ API.

#include "tenweld/compiler.hpp"

#include <gmock/gmock.h>

#include <unistd.h>

#include <fstream>
#include <future>

namespace tenweld {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Property;

constexpr const char *addRows = R"(
tw.graph(%x: f32[rows, cols], %bias: f32[cols]) {
  %0 = tw.map add %x, %bias : f32[rows, cols], f32[cols] -> f32[rows, cols]
  %1 = tw.map neg %bias : f32[cols]
  tw.output ["sum", "negated"] %0, %1 : f32[rows, cols], f32[cols]
})";

auto throwsError(tw_error_kind kind, const std::string &text) {
  return testing::Throws<Error>(
      AllOf(Property(&Error::kind, kind), Property(&Error::what, HasSubstr(text))));
}

std::vector<float> floatsOf(const Tensor &tensor) {
  std::span elements = tensor.elements<float>();
  return {elements.begin(), elements.end()};
}

class Wrapper : public testing::Test {
protected:
  Wrapper() {
    std::filesystem::create_directories(folder);
    std::ofstream(source) << addRows;
  }
  ~Wrapper() override { std::filesystem::remove_all(folder); }

  std::filesystem::path folder = testing::TempDir() + "tenweld-cpp-" + std::to_string(::getpid());
  std::filesystem::path source = folder / "model.mlir";
  std::vector<float> x = {1, 2, 3, 4};
  std::array<float, 2> bias = {10, 20};
  std::vector<View> inputs = {{"bias", bias, {2}}, {"x", x, {2, 2}}};
};

static_assert(dtypeOf<bool> == TW_BOOL && dtypeOf<uint8_t> == TW_U8 && dtypeOf<int16_t> == TW_I16);
static_assert(dtypeOf<long long> == TW_I64 && dtypeOf<double> == TW_F64 && !Element<void *>);

TEST_F(Wrapper, RunsAndFeedsAnOutputBack) {
  Model model = compile(source);
  Outputs first = model.run(inputs);
  EXPECT_THAT(floatsOf(first[0]), ElementsAre(11, 22, 13, 24));
  EXPECT_THAT(first["negated"].shape(), ElementsAre(2));
  EXPECT_EQ(lastRunDevice(), "cpu");
  EXPECT_EQ(lastRunFallback(), std::nullopt);

  Outputs second = model.run({first["sum"].as("x"), first["negated"].as("bias")});
  EXPECT_EQ(floatsOf(second["sum"]), x);
  Outputs empty = model.run({{"", std::vector<float>(), {0, 2}}, {"", bias, {2}}});
  EXPECT_THAT(floatsOf(empty["sum"]), testing::IsEmpty());
}

TEST_F(Wrapper, TellsShapesAndWritesIntoBuffers) {
  Model model = compile(source);
  std::vector<View> shapes =
      model.outputShapes({{"x", TW_F32, nullptr, {2, 2}}, {"bias", TW_F32, nullptr, {2}}});
  ASSERT_EQ(shapes.size(), 2U);
  EXPECT_EQ(shapes[0].name(), "sum");
  EXPECT_EQ(shapes[0].bytes(), 16U);

  std::vector<float> sum(shapes[0].size());
  Tensor negated(shapes[1]);
  model.runInto(inputs, {buffer(sum), negated.buffer()});
  EXPECT_THAT(sum, ElementsAre(11, 22, 13, 24));
  EXPECT_THAT(floatsOf(negated), ElementsAre(-10, -20));
}

TEST_F(Wrapper, PassesOptionsAndDescribesTheModel) {
  Model model = compile(
      source, {.arch = "x86-64-v2", .threads = 3, .dims = {{"rows", 2}}, .bindings = {inputs[0]}});
  ASSERT_EQ(model.inputs().size(), 1U);
  EXPECT_EQ(model.inputs()[0].dims[0].size, 2);
  EXPECT_STREQ(model.outputs().at(1).name, "negated");
  EXPECT_EQ(model.threads(), 3U);
  EXPECT_EQ(model.device(), "cpu");
  EXPECT_EQ(model.gpu(), std::nullopt);
  EXPECT_EQ(compilations(model), 1U);
  Profile profile = model.profile({inputs[1]});
  EXPECT_GT(profile.launches().at(0).bytes, 0);

  EXPECT_THAT([&] { compile(source, {.device = "abacus"}); },
              throwsError(TW_ERROR_USAGE, "abacus"));
  EXPECT_THAT([&] { compile(source, {.precision = "f7"}); }, throwsError(TW_ERROR_USAGE, "f7"));
  EXPECT_THAT([&] { compile(std::as_bytes(std::span(x))); }, throwsError(TW_ERROR_MODEL, "ONNX"));
}

TEST_F(Wrapper, SavesAndLoads) {
  std::filesystem::path path = folder / "model.twm";
  save(compile(source, {.arch = "x86-64-v3,x86-64-v2", .aheadOfTime = true}), path);
  std::vector<char> bytes(std::filesystem::file_size(path));
  std::ifstream(path).read(bytes.data(), std::ssize(bytes));
  for (const Model &model :
       {load(path, {.threads = 5}), load(std::as_bytes(std::span(bytes)), {.threads = 5})}) {
    EXPECT_EQ(model.threads(), 5U);
    EXPECT_THAT(floatsOf(model.run(inputs)["sum"]), ElementsAre(11, 22, 13, 24));
  }
  EXPECT_THAT([&] { load(folder / "absent.twm"); }, throwsError(TW_ERROR_SYSTEM, "absent.twm"));
}

TEST_F(Wrapper, ThrowsWhatWentWrong) {
  Model model = compile(source);
  EXPECT_THAT([&] { model.run({inputs[0]}); }, throwsError(TW_ERROR_INPUT, "missing input \"x\""));
  auto runTooFew = [&] { model.run({inputs[0], {"x", x, {3, 2}}}); };
  EXPECT_THAT(runTooFew,
              throwsError(TW_ERROR_INPUT, "tensor \"x\" has 4 elements, but its shape has 6"));

  Outputs outputs = model.run(inputs);
  EXPECT_THAT([&] { outputs["y"]; }, throwsError(TW_ERROR_USAGE, "there is no output \"y\""));
  EXPECT_THAT([&] { outputs[0].elements<int32_t>(); },
              throwsError(TW_ERROR_USAGE, "tensor \"sum\" has elements of f32, not i32"));

  auto refuse = [](size_t, const tw_tensor &output, size_t) -> void * {
    throw std::length_error(output.name);
  };
  EXPECT_THAT([&] { model.run(inputs, refuse); }, testing::ThrowsMessage<std::length_error>("sum"));
  EXPECT_THAT([&] { model.enqueue(inputs, refuse).wait(); }, throwsError(TW_ERROR_USAGE, "CUDA"));
  EXPECT_THAT([&] { model.allocate(16); }, throwsError(TW_ERROR_USAGE, "CUDA"));
}

TEST_F(Wrapper, RunsOnTheHostsThreadsWhileAskedTo) {
  Model model = compile(source, {.threads = 3});
  std::vector<float> large(1 << 20, 1);
  auto lastSum = [&] {
    return floatsOf(model.run({inputs[0], {"x", large, {1 << 19, 2}}})["sum"]).back();
  };
  std::vector<size_t> counts;
  {
    HostThreads host([&](size_t count, HostThreads::Work work) {
      counts.push_back(count);
      std::vector<std::future<void>> parts(count);
      for (size_t index = 0; index < count; ++index)
        parts[index] = std::async(work, index);
    });
    EXPECT_EQ(lastSum(), 21);
  }
  EXPECT_EQ(lastSum(), 21);
  EXPECT_THAT(counts, ElementsAre(3));
}

TEST_F(Wrapper, CancelsALongRun) {
  std::ofstream(source) << R"(
    tw.graph(%x: f32[n], %steps: f32[steps, 0]) {
      %y = tw.loop step below steps carry(%a = %x: f32[n]) {
        %b = tw.map neg %a : f32[n]
        tw.yield %b : f32[n]
      }
      tw.output ["y"] %y : f32[n]
    })";
  Model model = compile(source);
  std::vector<float> none;
  auto negate = [&](int64_t steps) {
    return model.run({{"x", x, {4}}, {"steps", none, {steps, 0}}});
  };
  int checks = 0;
  CancelCheck check([&] { return ++checks == 2; });
  EXPECT_THAT([&] { negate(int64_t{1} << 40); }, throwsError(TW_ERROR_CANCELLED, "cancelled"));
  EXPECT_THAT(floatsOf(negate(3)[0]), ElementsAre(-1, -2, -3, -4));
}

TEST_F(Wrapper, DescribesTheMachine) {
  Machine machine;
  EXPECT_THAT(machine.cpu.arch, testing::StartsWith("x86-64"));
  EXPECT_GE(machine.gpus.size() + machine.missing.size(), 2U);
  EXPECT_EQ(version(), tw_version());
  EXPECT_THAT([] { measureCeilings(5000); }, throwsError(TW_ERROR_USAGE, "5000 threads"));
}

} // namespace
} // namespace tenweld
