// Running hand-built executables, whose kernels are C++ functions, through the C API.

#include "runtime/cpu/CpuProgram.h"
#include "test/runtime/CApiSupport.h"
#include "test/runtime/PlainModel.h"

#include <xmmintrin.h>

#include <array>
#include <cstring>
#include <limits>
#include <numeric>
#include <thread>

static thread_local int64_t allocations = 0;

void *operator new(size_t bytes) {
  ++allocations;
  if (void *memory = std::malloc(bytes))
    return memory;
  throw std::bad_alloc();
}
void operator delete(void *memory) noexcept { std::free(memory); }
void operator delete(void *memory, size_t) noexcept { std::free(memory); }

namespace tw::rt {
namespace {

using namespace test;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

SizeRef append(Executable &executable, SizeOp op) {
  executable.sizeOps.push_back(op);
  return executable.symbols.size() + executable.sizeOps.size() - 1;
}

SizeRef constant(Executable &executable, int64_t value) {
  return append(executable, {.constant = value});
}

ModelPtr modelOf(Executable executable, size_t threads = 1) {
  auto program = std::make_shared<CpuProgram>(std::make_shared<Executable>(std::move(executable)));
  return ModelPtr(new PlainModel(program, threads, "cpu"));
}

template <typename T>
T load(const void *buffer, int64_t index) {
  T value;
  std::memcpy(&value, static_cast<const char *>(buffer) + index * sizeof(T), sizeof(T));
  return value;
}

void store(void *buffer, int64_t index, float value) {
  std::memcpy(static_cast<char *>(buffer) + index * sizeof(value), &value, sizeof(value));
}

constexpr std::array<float, 3> table = {10, 20, 30};
constexpr SizeRef rows = 0;

void lookUp(void *const *buffers, const int64_t *, int64_t row, void *, Fault *fault) {
  auto index = load<int64_t>(buffers[0], row);
  if (index < 0 || index >= std::ssize(table))
    *fault = {1, index, table.size()};
  else
    store(buffers[2], row, load<float>(buffers[1], index));
}

void scale(void *const *buffers, const int64_t *, int64_t row, void *scratch, Fault *) {
  EXPECT_EQ(reinterpret_cast<uintptr_t>(scratch) % cacheLineBytes, 0U);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(buffers[1]) % cacheLineBytes, 0U);
  EXPECT_EQ(buffers[2], nullptr);
  // The factor waits in scratch memory, where another thread would spoil it.
  auto *factor = static_cast<volatile float *>(scratch);
  *factor = load<float>(buffers[1], row);
  for (int64_t at : {2 * row, 2 * row + 1})
    store(buffers[3], at, load<float>(buffers[0], at) * *factor);
}

/// y[r, c] = x[r, c] * table[ids[r]], in two launches with a task for each row.
Executable scaledRows() {
  Executable executable{.symbols = {"rows"}};
  SizeRef two = constant(executable, 2);
  SizeRef four = constant(executable, 4);
  SizeRef slot = append(executable, {SizeOp::Mul, rows, four});
  executable.inputs = {{"x", TW_F32, {rows, two}}, {"ids", TW_I64, {rows}}};
  executable.outputs = {{"y", TW_F32, {rows, two}}};
  executable.slots = {four, slot};
  executable.weights = {
      {{std::shared_ptr<void>(), reinterpret_cast<const std::byte *>(table.data())},
       sizeof(table)}};
  executable.launches = {{lookUp,
                          "lookup",
                          {"embed/Gather"},
                          {{BufferRef::Input, 1}, {BufferRef::Weight, 0}, {BufferRef::Slot, 1}},
                          {{"embed/Gather"}},
                          rows,
                          two,
                          two,
                          four},
                         {scale,
                          "scale",
                          {"Unsqueeze", "Mul"},
                          {{BufferRef::Input, 0}, {BufferRef::Slot, 1}, {}, {BufferRef::Output, 0}},
                          {},
                          rows,
                          four,
                          rows,
                          slot}};
  return executable;
}

HostTensor smallX() { return floats("x", {2, 2}, {1, 2, 3, 4}); }
HostTensor smallIds() { return integers("ids", {2}, {2, 0}); }

std::vector<HostTensor> onesAndIds(const std::vector<int64_t> &ids) {
  return {floats("x", {std::ssize(ids), 2}, std::vector<float>(2 * ids.size(), 1)),
          integers("ids", {std::ssize(ids)}, ids)};
}

/// An output allocator whose `user` is an array of pointers.
bool useGiven(void *user, size_t index, const tw_tensor *, size_t, void **data) {
  *data = static_cast<void **>(user)[index];
  return true;
}

TEST(Model, DescribesItsInputsAndOutputs) {
  ModelPtr model = modelOf(scaledRows(), 3);
  ASSERT_EQ(tw_model_input_count(model.get()), 2U);
  ASSERT_EQ(tw_model_output_count(model.get()), 1U);
  EXPECT_EQ(describe(tw_model_input(model.get(), 0)), "x: f32[rows, 2]");
  EXPECT_EQ(describe(tw_model_input(model.get(), 1)), "ids: i64[rows]");
  EXPECT_EQ(describe(tw_model_output(model.get(), 0)), "y: f32[rows, 2]");
  EXPECT_EQ(tw_model_input(model.get(), 2), nullptr);
  EXPECT_EQ(tw_model_output(model.get(), 1), nullptr);
  EXPECT_EQ(tw_model_threads(model.get()), 3U);
}

TEST(Model, TakesInputsByNameOrInOrder) {
  ModelPtr model = modelOf(scaledRows());
  HostTensor x = smallX();
  HostTensor ids = smallIds();
  EXPECT_THAT(floatResult(model, {ids, x}), ElementsAre(30, 60, 30, 40));
  x.name = ids.name = "";
  EXPECT_THAT(floatResult(model, {x, ids}), ElementsAre(30, 60, 30, 40));
}

TEST(Model, RunsNothingForEmptyTensors) {
  Result result = runModel(modelOf(scaledRows(), 2), onesAndIds({}));
  ASSERT_EQ(result.outcome, "ok");
  EXPECT_THAT(result.outputs[0].shape, ElementsAre(0, 2));
}

TEST(Model, NamesWhatIsWrongWithTheInputs) {
  ModelPtr model = modelOf(scaledRows());
  HostTensor x = smallX();
  HostTensor ids = smallIds();
  auto outcome = [&](const std::vector<HostTensor> &inputs) {
    return runModel(model, inputs).outcome;
  };
  EXPECT_EQ(outcome({x}),
            R"(input: missing input "ids" of type i64[rows]; the model's inputs are "x", "ids")");
  EXPECT_EQ(outcome({x, floats("y", {1}, {1})}),
            R"(input: unknown input "y"; the model's inputs are "x", "ids")");
  EXPECT_EQ(outcome({x, ids, floats("", {1}, {1})}),
            R"(input: too many inputs: got 3, but the model's inputs are "x", "ids")");
  EXPECT_EQ(outcome({x, x}), R"(input: input "x" is given twice)");
  EXPECT_EQ(outcome({x, floats("ids", {2}, {0, 0})}),
            R"(input: input "ids" has the wrong type: expected i64[rows], but got f32[2])");
  EXPECT_EQ(outcome({x, integers("ids", {2, 1}, {0, 0})}),
            R"(input: input "ids" has the wrong rank: expected i64[rows], but got i64[2, 1])");
  EXPECT_EQ(outcome({floats("x", {2, 1}, {0, 0}), ids}),
            R"(input: input "x" has the wrong shape: expected f32[rows, 2], but got f32[2, 1])");
  EXPECT_EQ(outcome({x, integers("ids", {1}, {0})}),
            R"(input: dimension "rows" is 2 in input "x" (axis 0), but 1 in input "ids" (axis 0))");
  EXPECT_EQ(outcome({x, integers("ids", {2}, {})}),
            R"(input: input "ids" is i64[2], but its data is null)");
  EXPECT_EQ(outcome({x, integers("ids", {-2}, {0})}),
            R"(input: input "ids" is i64[-2], which no tensor can be)");
  EXPECT_THAT(outcome({x, integers("ids", {int64_t{1} << 62}, {0})}),
              HasSubstr("which no tensor can be"));
  EXPECT_EQ(outcome({x, {"ids", 99, {}, {}}}),
            R"(input: input "ids" has the unknown type number 99)");
  EXPECT_THAT(floatResult(model, {x, ids}), ElementsAre(30, 60, 30, 40));
}

TEST(Model, RefusesNullArguments) {
  ModelPtr model = modelOf(scaledRows());
  EXPECT_EQ(outcomeOf(tw_model_run(nullptr, nullptr, 0, useGiven, nullptr)),
            "usage: the model is null");
  EXPECT_EQ(outcomeOf(tw_model_run(model.get(), nullptr, 2, useGiven, nullptr)),
            "usage: the array of inputs is null");
  EXPECT_EQ(outcomeOf(tw_model_run(model.get(), nullptr, 0, nullptr, nullptr)),
            "usage: the output allocator is null");
}

TEST(Model, ChecksTheMemoryForOutputs) {
  Executable executable = scaledRows();
  executable.outputs.push_back({"z", TW_U8, {rows}});
  ModelPtr model = modelOf(executable);
  HostTensor x = smallX();
  HostTensor ids = smallIds();
  std::array inputs = {x.view(), ids.view()};
  auto outcome = [&](std::array<void *, 2> outputs) {
    return outcomeOf(
        tw_model_run(model.get(), inputs.data(), 2, useGiven, static_cast<void *>(outputs.data())));
  };
  std::array<char, 19> memory{};
  EXPECT_EQ(outcome({&memory[1], &memory[17]}), "ok");
  EXPECT_EQ(load<float>(&memory[1], 3), 40);
  EXPECT_EQ(outcome({&memory[1], &memory[16]}),
            R"(input: the memory for output "z" overlaps output "y")");
  EXPECT_EQ(outcome({&memory[1], &ids.bytes[14]}),
            R"(input: the memory for output "z" overlaps input "ids")");
  std::string refused = R"(usage: the caller gave no memory for output "y", which is f32[2, 2])";
  EXPECT_EQ(outcome({nullptr, nullptr}), refused);
  auto refuse = [](void *, size_t, const tw_tensor *, size_t, void **) { return false; };
  EXPECT_EQ(outcomeOf(tw_model_run(model.get(), inputs.data(), 2, refuse, nullptr)), refused);
}

TEST(Model, WritesIntoBuffersAtAnyAlignment) {
  ModelPtr model = modelOf(scaledRows());
  HostTensor x = smallX();
  HostTensor ids = smallIds();
  std::array inputs = {x.view(), ids.view()};
  auto outcome = [&](std::vector<tw_buffer> outputs) {
    return outcomeOf(
        tw_model_run_into(model.get(), inputs.data(), 2, outputs.data(), outputs.size()));
  };
  std::array<char, 20> memory{};
  EXPECT_EQ(outcome({{&memory[1], 19}}), "ok");
  EXPECT_EQ(load<float>(&memory[1], 3), 40);
  EXPECT_EQ(outcome({{&memory[1], 15}}),
            R"(usage: output "y" is f32[2, 2], 16 bytes, but its buffer has 15)");
  EXPECT_EQ(outcome({}), "usage: pass a buffer for each of the model's outputs: 1, not 0");
  EXPECT_THAT(outcome({{nullptr, 16}}), HasSubstr("gave no memory"));
}

TEST(Model, TellsTheOutputsShapesWithoutData) {
  ModelPtr model = modelOf(scaledRows());
  // No machine has the memory for this run.
  std::array<int64_t, 2> shape = {int64_t{1} << 50, 2};
  std::array inputs = {tw_tensor{"x", TW_F32, 2, shape.data()},
                       tw_tensor{"ids", TW_I64, 1, shape.data()}};
  tw_shapes *shapes = nullptr;
  EXPECT_THAT(outcomeOf(tw_model_output_shapes(model.get(), inputs.data(), 1, &shapes)),
              HasSubstr(R"(missing input "ids")"));
  ASSERT_EQ(outcomeOf(tw_model_output_shapes(model.get(), inputs.data(), 2, &shapes)), "ok");
  model.reset();
  EXPECT_STREQ(tw_shapes_output(shapes, 0)->name, "y");
  EXPECT_EQ(typeTextOf(*tw_shapes_output(shapes, 0)), "f32[1125899906842624, 2]");
  EXPECT_EQ(tw_shapes_bytes(shapes, 0), size_t{8} << 50);
  EXPECT_EQ(tw_shapes_output(shapes, 1), nullptr);
  tw_shapes_free(shapes);
}

TEST(Model, StatesAFailedGuard) {
  Executable executable = scaledRows();
  SizeRef doubled = append(executable, {SizeOp::Add, rows, rows});
  executable.guards = {{doubled, constant(executable, 4), false, "2 * rows <= 4", "pos/Slice"},
                       {rows, constant(executable, 2), true, "rows == 2", ""}};
  ModelPtr model = modelOf(executable);
  Result result = runModel(model, onesAndIds({0, 0, 0}));
  EXPECT_EQ(result.outcome, R"(input: node "pos/Slice" needs 2 * rows <= 4, but rows is 3)");
  EXPECT_TRUE(result.outputs.empty());
  EXPECT_EQ(runModel(model, onesAndIds({0})).outcome,
            "input: the model needs rows == 2, but rows is 1");
  EXPECT_THAT(floatResult(model, onesAndIds({0, 1})), ElementsAre(10, 10, 20, 20));
}

TEST(Model, RefusesSizesThatCannotBe) {
  auto outcomeWithSlot = [](SizeOp::Kind kind, int64_t operand) {
    Executable executable = scaledRows();
    executable.slots[0] = append(executable, {kind, rows, constant(executable, operand)});
    return runModel(modelOf(executable), {smallX(), smallIds()}).outcome;
  };
  constexpr int64_t highest = std::numeric_limits<int64_t>::max();
  std::string impossible =
      "input: a size in the model is negative or overflows 64 bits when rows is 2";
  EXPECT_EQ(outcomeWithSlot(SizeOp::Mul, highest), impossible);
  EXPECT_EQ(outcomeWithSlot(SizeOp::Add, highest), impossible);
  EXPECT_EQ(outcomeWithSlot(SizeOp::Max, highest), impossible);
  EXPECT_EQ(outcomeWithSlot(SizeOp::Add, -3), impossible);
  EXPECT_THAT(outcomeWithSlot(SizeOp::Mul, int64_t{1} << 60),
              HasSubstr("system: out of memory: these inputs need"));
}

TEST(Model, ReportsTheFaultOfTheLowestTask) {
  std::vector<int64_t> ids(1000);
  std::iota(ids.begin() + 490, ids.end(), 3);
  for (size_t threads : {1, 2, 7}) {
    ModelPtr model = modelOf(scaledRows(), threads);
    for (int repeat = 0; repeat < 20; ++repeat)
      ASSERT_EQ(
          runModel(model, onesAndIds(ids)).outcome,
          R"(input: node "embed/Gather": index 3 is out of range [-3, 2] for an axis of size 3)");
    EXPECT_THAT(floatResult(model, onesAndIds({1})), ElementsAre(20, 20));
  }
}

TEST(Model, ReportsADivisionByZero) {
  Executable executable = scaledRows();
  executable.launches[0].faultSites = {{"Div_7", "integer division by zero"}};
  EXPECT_EQ(runModel(modelOf(executable), onesAndIds({5})).outcome,
            R"(input: node "Div_7": integer division by zero)");
}

TEST(Model, IgnoresAndKeepsTheCallersFloatState) {
  constexpr unsigned flushAndDenormalsAreZero = 0x8040;
  constexpr int64_t count = 4096;
  constexpr float tiny = std::numeric_limits<float>::denorm_min();
  constexpr float third = 1.0F / 3;
  // Folded while compiling, and so rounded to nearest.
  constexpr std::array<float, 2> products = {tiny * 10, third * 10};
  std::vector<float> x;
  std::vector<float> expected;
  for (int64_t row = 0; row < count; ++row) {
    x.insert(x.end(), {tiny, third});
    expected.insert(expected.end(), products.begin(), products.end());
  }
  ModelPtr model = modelOf(scaledRows(), 12);

  unsigned original = _mm_getcsr();
  unsigned odd = _MM_MASK_MASK | _MM_ROUND_DOWN | flushAndDenormalsAreZero;
  _mm_setcsr(odd);
  std::vector<float> y = floatResult(
      model, {floats("x", {count, 2}, x), integers("ids", {count}, std::vector<int64_t>(count))});
  unsigned after = _mm_getcsr();
  _mm_setcsr(original);
  EXPECT_EQ(after, odd);
  EXPECT_EQ(y, expected);
}

TEST(Model, AllocatesNothingInARepeatedCall) {
  ModelPtr model = modelOf(scaledRows(), 2);
  HostTensor x = smallX();
  HostTensor ids = smallIds();
  std::array inputs = {ids.view(), x.view()};
  std::array<float, 4> y{};
  void *output = y.data();
  auto allocationsInCall = [&] {
    int64_t before = allocations;
    EXPECT_EQ(tw_model_run(model.get(), inputs.data(), 2, useGiven, static_cast<void *>(&output)),
              nullptr);
    return allocations - before;
  };
  EXPECT_GT(allocationsInCall(), 0);
  EXPECT_EQ(allocationsInCall(), 0);
}

TEST(Model, ServesManyCallersAtOnce) {
  ModelPtr model = modelOf(scaledRows(), 3);
  std::vector<std::jthread> callers;
  callers.reserve(8);
  for (int64_t caller = 0; caller < 8; ++caller)
    callers.emplace_back([&model, caller] {
      for (int64_t count = 1; count < 200; ++count)
        ASSERT_THAT(floatResult(model, onesAndIds(std::vector<int64_t>(count, caller % 3))),
                    Each(table[caller % 3]));
    });
}

TEST(Model, ProfilesEachLaunch) {
  ModelPtr model = modelOf(scaledRows());
  std::vector<HostTensor> tensors = onesAndIds(std::vector<int64_t>(100, 1));
  std::array inputs = {tensors[0].view(), tensors[1].view()};
  std::vector<HostTensor> outputs;
  tw_profile *profile = nullptr;
  ASSERT_EQ(
      outcomeOf(tw_model_profile(model.get(), inputs.data(), 2, appendOutput, &outputs, &profile)),
      "ok");
  model.reset();

  EXPECT_THAT(outputs[0].elements<float>(), Each(20));
  // Slots of 4 and 400 bytes, in whole cache lines.
  EXPECT_EQ(tw_profile_arena_bytes(profile), 64 + 448);
  ASSERT_EQ(tw_profile_launch_count(profile), 2U);
  EXPECT_EQ(tw_profile_launch(profile, 2), nullptr);
  const tw_launch_info &launch = *tw_profile_launch(profile, 1);
  EXPECT_STREQ(launch.kernel, "scale");
  EXPECT_THAT(std::vector<std::string>(launch.nodes, launch.nodes + launch.node_count),
              ElementsAre("Unsqueeze", "Mul"));
  EXPECT_GT(launch.seconds, 0);
  EXPECT_EQ(launch.flops, 100);
  EXPECT_EQ(launch.bytes, 400);
  tw_profile_free(profile);
}

} // namespace
} // namespace tw::rt
