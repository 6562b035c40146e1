// The graph's tensor ops, and the checks on a call.

#include "test/ir/interpreter/Run.h"

#include <limits>

namespace tw::interpreter {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

TEST(InterpreterGraphs, Sources) {
  EXPECT_THAT(resultOf<int64_t>(R"(
    tw.graph(%x: f32[n]) {
      %0 = tw.constant i64[n] = 7
      %1 = tw.constant i64[2] = [1, -2]
      %2 = tw.weight i64[1] = "0201000000000000"
      %3 = tw.iota 10 * n * d0 + d1 : i64[2, n]
      %4 = tw.iota (d0 - n - 1) floordiv n : i64[4]
      %5 = tw.iota (d0 - 3) mod n : i64[2]
      tw.output ["a", "b", "c", "d", "e", "f"] %0, %1, %2, %3, %4, %5
          : i64[n], i64[2], i64[1], i64[2, n], i64[4], i64[2]
    })",
                                {floats({2}, {0, 0})}),
              ElementsAre(7, 7, 1, -2, 258, 0, 1, 20, 21, -2, -1, -1, 0, 1, 0));
}

TEST(InterpreterGraphs, MapBroadcasts) {
  EXPECT_THAT(resultOf(R"(
    tw.graph(%x: f32[2, 1], %y: f32[3]) {
      %0 = tw.map add %x, %y : f32[2, 1], f32[3] -> f32[2, 3]
      tw.output ["z", "x"] %0, %x : f32[2, 3], f32[2, 1]
    })",
                       {floats({2, 1}, {1, 2}), floats({3}, {10, 20, 30})}),
              ElementsAre(11, 21, 31, 12, 22, 32, 1, 2));
}

TEST(InterpreterGraphs, Reductions) {
  constexpr StringRef text = R"(
    tw.graph(%x: f32[n, 2]) {
      %0 = tw.reduce add %x over [0] : f32[n, 2] -> f32[1, 2]
      %1 = tw.reduce mul %x over [0, 1] : f32[n, 2] -> f32[1, 1]
      %2 = tw.reduce max %x over [0] : f32[n, 2] -> f32[1, 2]
      tw.output ["sum", "product", "max"] %0, %1, %2 : f32[1, 2], f32[1, 1], f32[1, 2]
    })";
  // A sum in f32 would lose the 1.
  EXPECT_THAT(resultOf(text, {floats({3, 2}, {0x1p30, 2, 1, 3, -0x1p30, 4})}),
              ElementsAre(1, 9, -24 * 0x1p60F, 0x1p30F, 4));
  constexpr float inf = std::numeric_limits<float>::infinity();
  EXPECT_THAT(resultOf(text, {floats({0, 2}, {})}), ElementsAre(0, 0, 1, -inf, -inf));
}

TEST(InterpreterGraphs, Matmul) {
  constexpr StringRef text = R"(
    tw.graph(%a: i64[2, 1, 1, k], %b: i64[2, k, n]) {
      %0 = tw.matmul %a, %b : i64[2, 1, 1, k], i64[2, k, n] -> i64[2, 2, 1, n]
      tw.output ["c"] %0 : i64[2, 2, 1, n]
    })";
  Tensor lhs = integers({2, 1, 1, 2}, {1, 2, 3, -4});
  EXPECT_THAT(resultOf<int64_t>(text, {lhs, integers({2, 2, 2}, {5, 6, 7, 8, 1, 0, 0, 1})}),
              ElementsAre(19, 22, 1, 2, -13, -14, 3, -4));
  EXPECT_THAT(resultOf<int64_t>(text, {integers({2, 1, 1, 0}, {}), integers({2, 0, 1}, {})}),
              ElementsAre(0, 0, 0, 0));
  EXPECT_THAT(resultOf<int64_t>(text, {lhs, integers({2, 2, 0}, {})}), IsEmpty());
}

TEST(InterpreterGraphs, Views) {
  EXPECT_THAT(resultOf(R"(
    tw.graph(%x: f32[6]) {
      %0 = tw.reshape %x : f32[6] -> f32[2, 1, 3]
      %1 = tw.transpose %0 [2, 0, 1] : f32[2, 1, 3] -> f32[3, 2, 1]
      %2 = tw.slice %1 from [2, 0, 0] by [-2, 1, 1] : f32[3, 2, 1] -> f32[2, 2, 1]
      %3 = tw.broadcast %2 : f32[2, 2, 1] -> f32[1, 2, 2, 2]
      tw.output ["y"] %3 : f32[1, 2, 2, 2]
    })",
                       {floats({6}, {0, 1, 2, 3, 4, 5})}),
              ElementsAre(2, 2, 5, 5, 0, 0, 3, 3));
}

TEST(InterpreterGraphs, ViewsAreCheckedAgainstTheirInput) {
  constexpr StringRef text = R"(
    tw.graph(%x: f32[n]) {
      %0 = tw.slice %x from [1] by [1] : f32[n] -> f32[2] loc("cut")
      %1 = tw.reshape %x : f32[n] -> f32[2, 2] loc("fold")
      tw.output ["y", "z"] %0, %1 : f32[2], f32[2, 2]
    })";
  EXPECT_EQ(errorOf(ErrorKind::Input, text, {floats({2}, {})}),
            R"(node "cut": the slice reads position 2 of an axis of size 2)");
  EXPECT_EQ(errorOf(ErrorKind::Input, text, {floats({3}, {})}),
            R"(node "fold": cannot reshape [3] to [2, 2])");
}

TEST(InterpreterGraphs, ConcatSkipsEmptyParts) {
  EXPECT_THAT(resultOf(R"(
    tw.graph(%x: f32[2, 1], %y: f32[2, n], %z: f32[2, 2]) {
      %0 = tw.concat %x, %y, %z along 1 : f32[2, 1], f32[2, n], f32[2, 2] -> f32[2, n + 3]
      tw.output ["all"] %0 : f32[2, n + 3]
    })",
                       {floats({2, 1}, {1, 2}), floats({2, 0}, {}), floats({2, 2}, {3, 4, 5, 6})}),
              ElementsAre(1, 3, 4, 2, 5, 6));
}

TEST(InterpreterGraphs, Gather) {
  constexpr StringRef text = R"(
    tw.graph(%table: f32[3, 2], %ids: i64[n, 1]) {
      %0 = tw.gather %table[%ids] axes [-1, 1] : f32[3, 2], i64[n, 1] -> f32[n, 2] loc("embed")
      tw.output ["y"] %0 : f32[n, 2]
    })";
  Tensor table = floats({3, 2}, {1, 2, 3, 4, 5, 6});
  EXPECT_THAT(resultOf(text, {table, integers({3, 1}, {1, -1, -3})}),
              ElementsAre(3, 4, 5, 6, 1, 2));
  for (int64_t index : {3, -4})
    EXPECT_EQ(
        errorOf(ErrorKind::Input, text, {table, integers({1, 1}, {index})}),
        fmt::format(R"(node "embed": index {} is out of range for an axis of size 3)", index));
}

TEST(InterpreterGraphs, BadCalls) {
  constexpr StringRef text = R"(
    tw.graph(%x: i64[n], %y: i64[n]) {
      tw.guard n le 2 loc("limit")
      %0 = tw.map div %x, %y : i64[n] loc("ratio")
      tw.output ["z"] %0 : i64[n]
    })";
  auto error = [&](ArrayRef<Tensor> inputs) { return errorOf(ErrorKind::Input, text, inputs); };
  Tensor pair = integers({2}, {1, 0});
  Tensor triple = integers({3}, {1, 2, 3});
  EXPECT_EQ(error({pair}), "the model takes 2 inputs, not 1");
  EXPECT_EQ(error({pair, floats({2}, {})}), R"(input "y" must be i64[n], not f32[2])");
  EXPECT_EQ(error({pair, triple}), R"(input "y" must be i64[n] with n = 2, not i64[3])");
  EXPECT_EQ(error({triple, triple}), R"(node "limit" needs n <= 2, but the two sides are 3 and 2)");
  EXPECT_EQ(error({pair, pair}), R"(node "ratio": integer division by zero)");
}

} // namespace
} // namespace tw::interpreter
