// Compiling IR files through the C API.

#include "tenweld/compiler.h"
#include "test/runtime/CApiSupport.h"

#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>

namespace tw::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

constexpr const char *addRows = R"(
tw.graph(%x: f32[rows, cols], %bias: f32[cols]) {
  tw.guard rows le 4
  %0 = tw.map add %x, %bias : f32[rows, cols], f32[cols] -> f32[rows, cols]
  %1 = tw.reshape %0 : f32[rows, cols] -> f32[rows * cols]
  tw.output ["y"] %1 : f32[rows * cols]
})";

constexpr const char *negateKernel = R"(
tw.kernel @negate(%in0: f32) -> (%out0: f32) over [rows, cols] {
  %0 = tw.load %in0[cols * d0 + d1] : f32
  %1 = tw.map neg %0 : f32
  tw.store %1, %out0[cols * d0 + d1] : f32
}
tw.graph(%x: f32[rows, cols]) {
  %0 = tw.launch @negate(%x) : f32[rows, cols] -> f32[rows, cols]
  tw.output ["y"] %0 : f32[rows, cols]
})";

class Jit : public testing::Test {
protected:
  /// Compiles `text` from a file, and removes the file and all beside it.
  std::string compile(const std::string &text) {
    write("model.mlir", text);
    options.dims = dims.data();
    options.dim_count = dims.size();
    std::vector<tw_tensor> views;
    views.reserve(bindings.size());
    for (const HostTensor &binding : bindings)
      views.push_back(binding.view());
    options.bindings = views.data();
    options.binding_count = views.size();

    tw_model *result = nullptr;
    tw_error *error = tw_compile_file((folder / "model.mlir").c_str(), &options, &result);
    model.reset(result);
    std::filesystem::remove_all(folder);
    return outcomeOf(error);
  }

  void write(const std::string &name, std::string_view contents) const {
    std::filesystem::create_directories(folder);
    std::ofstream(folder / name) << contents;
  }

  std::filesystem::path folder = testing::TempDir() + "tenweld-jit-" + std::to_string(::getpid());
  tw_compile_options options{.struct_size = sizeof(options)};
  std::vector<tw_fixed_dim> dims;
  std::vector<HostTensor> bindings;
  ModelPtr model;
};

TEST_F(Jit, CompilesOnceForAllSizes) {
  ASSERT_EQ(compile(addRows), "ok");
  EXPECT_EQ(describe(tw_model_input(model.get(), 0)), "x: f32[rows, cols]");
  EXPECT_EQ(describe(tw_model_output(model.get(), 0)), "y: f32[cols * rows]");
  EXPECT_THAT(floatResult(model, {floats("x", {2, 1}, {1, 2}), floats("bias", {1}, {10})}),
              ElementsAre(11, 12));
  EXPECT_THAT(floatResult(model, {floats("x", {1, 2}, {1, 2}), floats("bias", {2}, {10, 20})}),
              ElementsAre(11, 22));
  EXPECT_EQ(runModel(model, {floats("x", {5, 0}, {}), floats("bias", {0}, {})}).outcome,
            "input: the model needs rows <= 4, but rows is 5");
  EXPECT_EQ(tw_model_compilations(model.get()), 1U);
}

TEST_F(Jit, KeepsWeightsWhoseFileIsGone) {
  constexpr std::array<float, 4> weight = {1, 2, 3, 4};
  write("w.bin", {reinterpret_cast<const char *>(weight.data()), sizeof(weight)});
  ASSERT_EQ(compile(R"(
    tw.graph(%x: f32[n, 2]) {
      %0 = tw.weight f32[2, 2] = "w.bin" at 0
      %1 = tw.matmul %x, %0 : f32[n, 2], f32[2, 2] -> f32[n, 2]
      tw.output ["y"] %1 : f32[n, 2]
    })"),
            "ok");
  std::ifstream maps("/proc/self/maps");
  EXPECT_THAT(std::string(std::istreambuf_iterator<char>(maps), {}), Not(HasSubstr(folder)));
  EXPECT_THAT(floatResult(model, {floats("x", {1, 2}, {1, 10})}), ElementsAre(31, 42));
}

TEST_F(Jit, FixesDimensions) {
  dims = {{"rows", 2}};
  ASSERT_EQ(compile(addRows), "ok");
  EXPECT_EQ(describe(tw_model_input(model.get(), 0)), "x: f32[2, cols]");
  EXPECT_THAT(floatResult(model, {floats("x", {2, 1}, {1, 2}), floats("bias", {1}, {10})}),
              ElementsAre(11, 12));
}

TEST_F(Jit, FixesDimensionsInKernels) {
  dims = {{"cols", 2}};
  ASSERT_EQ(compile(negateKernel), "ok");
  EXPECT_THAT(floatResult(model, {floats("x", {2, 2}, {1, 2, 3, 4})}), ElementsAre(-1, -2, -3, -4));
  dims = {{"cols", 0}};
  ASSERT_EQ(compile(negateKernel), "ok");
  EXPECT_THAT(floatResult(model, {floats("x", {3, 0}, {})}), IsEmpty());
}

TEST_F(Jit, BindsInputs) {
  bindings = {floats("bias", {2}, {10, 20})};
  ASSERT_EQ(compile(addRows), "ok");
  bindings.clear();
  ASSERT_EQ(tw_model_input_count(model.get()), 1U);
  EXPECT_EQ(describe(tw_model_input(model.get(), 0)), "x: f32[rows, 2]");
  EXPECT_THAT(floatResult(model, {floats("x", {1, 2}, {1, 2})}), ElementsAre(11, 22));
}

TEST_F(Jit, RefusesWrongDimensions) {
  dims = {{"batch", 1}};
  EXPECT_EQ(compile(addRows),
            R"(usage: the model has no dimension "batch"; it has "rows", "cols")");
  dims = {{"rows", -1}};
  EXPECT_EQ(compile(addRows), R"(usage: dimension "rows" cannot have the size -1)");
  dims = {{"rows", 1}, {"rows", 2}};
  EXPECT_EQ(compile(addRows), R"(usage: dimension "rows" is fixed twice)");
  dims = {{"rows", 5}};
  EXPECT_EQ(compile(addRows),
            "input: the model needs rows <= 4, but the fixed sizes make the two sides 5 and 4");
  EXPECT_EQ(model, nullptr);
}

TEST_F(Jit, RefusesWrongBindings) {
  bindings = {floats("b", {1}, {1})};
  EXPECT_EQ(compile(addRows), R"(usage: the model has no input "b"; it has "x", "bias")");
  bindings = {integers("bias", {1}, {1})};
  EXPECT_EQ(compile(addRows),
            R"(input: input "bias" is f32[cols], so it cannot be bound to i64[1])");
  bindings = {floats("bias", {1}, {})};
  EXPECT_EQ(compile(addRows), R"(input: input "bias" is f32[1], but its data is null)");
  bindings = {floats("bias", {1}, {1})};
  dims = {{"cols", 3}};
  EXPECT_EQ(compile(addRows), R"(input: input "bias" is f32[3], so it cannot be bound to f32[1])");
}

TEST_F(Jit, RefusesWrongOptions) {
  options.device = "tpu";
  EXPECT_EQ(compile(addRows),
            R"(usage: unknown device "tpu"; choose cpu, cuda, cuda:N, opencl, opencl:N or auto; )"
            R"(did you mean "cpu"?)");
  options = {.struct_size = sizeof(options), .arch = "pentium"};
  EXPECT_THAT(compile(addRows), AllOf(StartsWith("usage: "), HasSubstr("pentium")));
  options = {};
  EXPECT_THAT(compile(addRows), StartsWith("usage: set the options' struct_size"));
  options = {.struct_size = sizeof(options), .output_count = 1};
  EXPECT_THAT(compile(addRows), HasSubstr("the array of outputs is null"));
  // A program that was built for the first release has a shorter struct.
  options.struct_size = offsetof(tw_compile_options, outputs);
  EXPECT_EQ(compile(addRows), "ok");
}

TEST_F(Jit, RefusesOnlyTheNewerOptionsThatAreSet) {
  struct {
    tw_compile_options known;
    size_t newer;
  } extended = {{.struct_size = sizeof(extended)}, 1};
  tw_model *result = nullptr;
  EXPECT_THAT(outcomeOf(tw_compile_file("missing.mlir", &extended.known, &result)),
              StartsWith("usage: an option is set that Tenweld"));
  extended.newer = 0;
  EXPECT_EQ(outcomeOf(tw_compile_file("missing.mlir", &extended.known, &result)),
            "system: cannot read missing.mlir: No such file or directory");
}

TEST_F(Jit, SaysWhereTextIsMalformed) {
  EXPECT_THAT(compile("\ntw.graph(%x: f33) {}"),
              AllOf(StartsWith("model: "), HasSubstr("model.mlir:2:")));
}

} // namespace
} // namespace tw::test
