// Gradients, modules and functions of scalars through the C++ API, and so through the C one.

#include "tenweld/elementwise.hpp"
#include "tenweld/gradient.hpp"
#include "tenweld/opencl.hpp"

#include <gmock/gmock.h>

namespace tenweld {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

/// The elements of `value`, in a graph that has no input.
template <typename T>
std::vector<T> computed(const Value &value) {
  Graph graph = value.graph();
  graph.output("y" + std::to_string(graph.outputs().size()), value);
  std::vector<Tensor> outputs = compile(graph).run({});
  std::span<const T> elements = outputs.back().elements<T>();
  return {elements.begin(), elements.end()};
}

TEST(Gradients, AreValuesLikeAnyOthers) {
  Graph graph;
  Value x = variable(graph.constant(std::array{1.0, 2.0}, {2}));
  Value slope = grad(sum(x * x * x + x * stopGradient(x)), x);
  EXPECT_THAT(computed<double>(slope), ElementsAre(4, 14));
  EXPECT_THAT(computed<double>(gradients(x * x, {x}, slope).front()), ElementsAre(8, 56));
  EXPECT_THAT([&] { grad(x, x); }, ThrowsMessage<Error>(HasSubstr("a single number, not f64[2]")));
}

TEST(Gradients, NameAnOperationThatHasNone) {
  Graph graph = Graph::parse(R"(tw.graph(%x: f32) {
    %0 = tw.map bitcast %x : f32 -> u32
    %1 = tw.map bitcast %0 : u32 -> f32 loc("bits")
    tw.output ["y"] %1 : f32
  })");
  EXPECT_THAT([&] { grad(graph.outputs()[0], graph.inputs()[0]); },
              ThrowsMessage<Error>(HasSubstr("bitcast has no gradient, and node \"bits\"")));
}

TEST(Modules, TakeOtherWeights) {
  std::filesystem::path root = std::filesystem::path(__FILE__).parent_path() / "../../..";
  Module encoder(root / "examples" / "encoder.onnx");
  ASSERT_THAT(encoder.inputs(), ElementsAre("x"));
  View stored = encoder.weights().front();

  Graph graph;
  Value x = sin(cast<float>(reshape(graph.arange(96), {1, 2, 48})));
  Value weight = variable(graph.constant(stored));
  auto lossWith = [&](const Value &given) {
    return sum(x * encoder({{"x", x}, {stored.name(), given}}).front());
  };
  Value slope = grad(lossWith(weight), weight);
  Value step = 0.01 * slope * rsqrt(sum(slope * slope));
  Value ratio = (lossWith(weight + step) - lossWith(weight - step)) / sum(2 * step * slope);
  EXPECT_NEAR(computed<float>(ratio).front(), 1, 0.01);
}

TEST(Elementwise, BranchesAndLoops) {
  Graph graph;
  auto [steps, quotient] = elementwise(
      [](const Value &n, const Value &limit) {
        // The count starts as an integer, and a step makes it a float.
        auto [power, count] =
            whileLoop([&](const Value &power, const Value &) { return power < n; },
                      [](const Value &power, const Value &count) {
                        return std::tuple(2 * power, count + 0.5);
                      },
                      1, 0);
        return std::tuple(
            count, cond(n == 0, [] { return -1; }, [&] { return floorDivide(limit + power, n); }));
      },
      graph.arange(5), 10);
  EXPECT_THAT(computed<double>(steps), ElementsAre(0, 0, 0.5, 1, 1));
  EXPECT_THAT(computed<int64_t>(quotient), ElementsAre(-1, 11, 6, 4, 3));
}

TEST(Elementwise, RequiresOnlyWhereItRuns) {
  auto checkedBelow = [](int limit) {
    Graph graph;
    auto function = [&](const Value &n) {
      Value isOdd = n % 2 == 1;
      Value checked = graph.call(tw_op_require, isOdd.get(), (n != 2).get(), "n must not be 2");
      return cond(n < limit, [&] { return checked; }, [] { return true; });
    };
    return computed<int32_t>(cast<int32_t>(elementwise(function, graph.arange(4))));
  };
  EXPECT_THAT(checkedBelow(2), ElementsAre(0, 1, 1, 1));
  EXPECT_THAT([&] { checkedBelow(3); }, ThrowsMessage<Error>(HasSubstr("n must not be 2")));

  Graph graph;
  Value numbers = graph.arange(3);
  EXPECT_THAT([&] { graph.call(tw_op_require, numbers.get(), numbers.get(), "true"); },
              ThrowsMessage<Error>(HasSubstr("a scalar as its condition, not i64[3]")));
  EXPECT_THAT([&] { graph.call(tw_op_require, numbers.get(), sum(numbers).get(), nullptr); },
              ThrowsMessage<Error>(HasSubstr("needs a text")));
}

TEST(Elementwise, KeepsElementsInside) {
  Graph graph;
  Value numbers = graph.arange(3);
  Value escaped;
  auto leaky = [&](const Value &n) {
    whileLoop([&](const Value &k) { return (escaped = k) < n; },
              [](const Value &k) { return k + 1; }, 0);
    return escaped;
  };
  EXPECT_THAT([&] { elementwise(leaky, numbers); },
              ThrowsMessage<Error>(HasSubstr("outside the function or the loop")));
  graph.output("y", escaped);
  EXPECT_THAT([&] { compile(graph); },
              ThrowsMessage<Error>(HasSubstr("outside a function of scalars")));

  tw_value *notAnElement = numbers.get();
  EXPECT_THAT(
      [&] { graph.call(tw_op_elementwise, &notAnElement, &notAnElement, 1, escaped.get()); },
      ThrowsMessage<Error>(HasSubstr("needs one or more elements")));
  EXPECT_THAT([&] { graph.call(tw_op_elementwise, nullptr, nullptr, 1, escaped.get()); },
              ThrowsMessage<Error>(HasSubstr("an operand is null")));
}

TEST(OpenClSource, ChecksItsOptions) {
  std::vector<float> numbers{1, 2};
  EXPECT_THAT([&] { runOpenCl("", {numbers, 2.0F}, {.device = "cuda"}); },
              ThrowsMessage<Error>(HasSubstr("opencl or opencl:N, not \"cuda\"")));
}

} // namespace
} // namespace tenweld
