// Building a graph through the C++ API, and the C API's answers to null.

#include "tenweld/graph.hpp"

#include <gmock/gmock.h>

#include <cmath>
#include <future>

namespace tenweld {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;

auto throwsWith(const std::string &text) { return testing::ThrowsMessage<Error>(HasSubstr(text)); }

class Building : public testing::Test {
protected:
  /// `value` as floats, where `x` is `[[1, 2, 3], [4, 5, 6]]`.
  std::vector<float> evaluate(const Value &value) {
    std::string name = "y" + std::to_string(graph.outputs().size());
    graph.output(name, cast<float>(value));
    std::vector<float> elements = {1, 2, 3, 4, 5, 6};
    Outputs outputs = compile(graph).run({{"x", elements, {2, 3}}});
    std::span result = outputs[name].elements<float>();
    return {result.begin(), result.end()};
  }

  Graph graph;
  Value x = graph.input<float>("x", {"rows", 3});
};

TEST_F(Building, OperatorsTakeNumbersAndDimensions) {
  Value y = where(x > 2 && !(x == 5), 10 - x * 0.5, -x) / x.dim(0);
  y += pow(2, x) % 3;
  EXPECT_EQ(y.dtype(), TW_F32);
  EXPECT_THAT(evaluate(y), ElementsAre(1.5, 0, 6.25, 5, -0.5, 4.5));
}

TEST_F(Building, DimensionsHaveArithmetic) {
  Dim rows = x.dim(0);
  EXPECT_EQ(reshape(x, {-1}).dim(0), rows + 2 * rows);
  EXPECT_EQ((rows * 6 / 2).str(), "3 * rows");
  EXPECT_EQ((x.dim(-1) - 1).size(), 2);
  EXPECT_EQ(x.shape(), Shape({"rows", 3}));
  EXPECT_THAT(evaluate(graph.arange(rows * 2, 0, -3)), ElementsAre(4, 1));
  EXPECT_THAT([&] { return rows / 0; }, throwsWith("needs a positive divisor"));
  EXPECT_THAT([] { return Dim("rows") * 2; }, throwsWith("take it from a value's shape"));
}

TEST_F(Building, ViewsAndReductions) {
  Value joined =
      concatenate({slice(x, 1, {}, {}, -2), pad(take(x, 1, 0), {0, 0}) * slice(x, 1, 0, 1)}, 1);
  EXPECT_THAT(evaluate(joined), ElementsAre(3, 1, 4, 5, 6, 6, 4, 16, 20, 24));
  EXPECT_THAT(evaluate(sum(matmul(transpose(x), x), 0) - max(x)), ElementsAre(60, 81, 102));
  EXPECT_THAT(evaluate(takeAlongAxis(cumsum(x, 1), argmax(-abs(x - 3), {1}, keepAxes), 1)),
              ElementsAre(6, 4));
}

TEST_F(Building, Layers) {
  Value signal = reshape(x, {"rows", 1, 3});
  Value taps = graph.constant(std::array{1.0F, 10.0F}, {1, 1, 2});
  Value sums = conv(signal, taps, {}, Slide{.before = 1, .after = 1});
  EXPECT_THAT(evaluate(maxPool(sums, {2}, Slide{.stride = 2})), ElementsAre(21, 32, 54, 65));
  EXPECT_THAT(evaluate(avgPool(sums, {2}, Slide{.stride = 2})), ElementsAre(15.5, 17.5, 47, 35.5));
  EXPECT_THAT(evaluate(convTranspose(signal, taps)), ElementsAre(1, 12, 23, 30, 4, 45, 56, 60));
  float root = std::sqrt(1.5F);
  EXPECT_THAT(evaluate(layerNorm(x)),
              Pointwise(FloatNear(1e-4F), {-root, 0.0F, root, -root, 0.0F, root}));
  EXPECT_THAT(evaluate(attention(x, x, x, {.scale = 0, .causal = true})),
              ElementsAre(1, 2, 3, 2.5, 3.5, 4.5));
}

TEST_F(Building, MistakesThrowAtTheirCall) {
  Value other = graph.input<int32_t>("other", {4});
  EXPECT_THAT([&] { return x + cast<float>(other); },
              throwsWith("add: cannot broadcast f32[rows, 3] and f32[4] together"));
  EXPECT_THAT([&] { return x * other; }, throwsWith("it was given f32[rows, 3] and i32[4]"));
  EXPECT_THAT([&] { return x + Graph().input<float>("x", {}); }, throwsWith("another graph"));
  EXPECT_THAT([&] { return x + Value(); }, throwsWith("an operand is null"));
  EXPECT_THAT([&] { return sum(Value()); }, throwsWith("the value is empty"));
  EXPECT_THAT([&] { return Value() + 1; }, throwsWith("a number or an empty value"));
  EXPECT_THAT([&] { return concatenate({}); }, throwsWith("neither a graph nor an operand"));
  EXPECT_THAT([&] { return graph.input("y", 99, {}); }, throwsWith("99 is not the number of a"));
}

TEST_F(Building, AValueKeepsItsGraphWhichPrintsAndReadsBack) {
  Value y = exp(Graph().input<double>("in", {"n"}));
  y.graph().output("out", y);
  Graph copy = Graph::parse(y.graph().str());
  EXPECT_THAT(copy.str(), HasSubstr("tw.map exp %in : f64[n]"));
  EXPECT_EQ(copy.outputs().at(0).name(), "out");
}

TEST_F(Building, AValueThatWasMovedFromIsEmpty) {
  Value taken = std::move(x);
  EXPECT_EQ(taken.rank(), 2);
  EXPECT_THAT([&] { return x.rank(); }, throwsWith("the value is empty"));
}

TEST_F(Building, ThreadsTakeTurns) {
  auto addOnes = [&] {
    Value total = x;
    for (int step = 0; step < 50; ++step)
      total += 1;
    return total;
  };
  std::future<Value> other = std::async(std::launch::async, addOnes);
  Value own = addOnes();
  EXPECT_THAT(evaluate(min(own + other.get())), ElementsAre(102));
}

TEST_F(Building, TheCFunctionsRefuseNull) {
  auto refusal = [](tw_error *error) { return [=] { check(error); }; };
  tw_value *result = x.get();
  tw_graph *read = nullptr;
  tw_model *model = nullptr;
  EXPECT_THAT(refusal(tw_op_map("add", nullptr, 2, &result)), throwsWith("an operand is null"));
  EXPECT_EQ(result, nullptr);
  EXPECT_THAT(refusal(tw_op_scan(nullptr, x.get(), 0, &result)), throwsWith("cumsum, cumprod"));
  EXPECT_THAT(refusal(tw_op_softmax(x.get(), nullptr, 1, &result)), throwsWith("axes is null"));
  EXPECT_THAT(refusal(tw_op_reshape(x.get(), nullptr, 1, &result)), throwsWith("ions is null"));
  EXPECT_THAT(refusal(tw_op_matmul(x.get(), x.get(), nullptr)), throwsWith("result is null"));
  EXPECT_THAT(refusal(tw_graph_constant(graph.get(), nullptr, &result)), throwsWith("is null"));
  EXPECT_THAT(refusal(tw_graph_add_output(graph.get(), nullptr, x.get())), throwsWith("a name"));
  EXPECT_THAT(refusal(tw_graph_read_text(nullptr, 1, &read)), throwsWith("the text is null"));
  EXPECT_THAT(refusal(tw_compile_graph(nullptr, nullptr, &model)), throwsWith("graph is null"));
  EXPECT_EQ(tw_graph_input(graph.get(), 1), nullptr);
}

} // namespace
} // namespace tenweld
