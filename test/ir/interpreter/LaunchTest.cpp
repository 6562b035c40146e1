// Kernels, run by the meaning of their formulas.

#include "test/ir/interpreter/Run.h"

#include <cmath>
#include <limits>

namespace tw::interpreter {
namespace {

using testing::ElementsAre;
using testing::FloatEq;
using testing::IsEmpty;
using testing::IsNan;

/// A graph that launches `body` once, from and to `dtype[n, 2]`. `d0` is the row, and `%x`
/// the element.
std::string kernelOnPairs(StringRef body, StringRef dtype = "f32", StringRef blame = "") {
  std::string load =
      body.contains("%x") ? fmt::format("%x = tw.load %in[2 * d0 + d1] : {}", dtype) : "";
  return fmt::format(R"(
    tw.kernel @k(%in: {1}) -> (%out: {1}) over [n, 2, n] {{
      {3}
      {0}
    }}
    tw.graph(%x: {1}[n, 2]) {{
      %0 = tw.launch @k(%x) {2} : {1}[n, 2] -> {1}[n, 2]
      tw.output ["y"] %0 : {1}[n, 2]
    }})",
                     body, dtype, blame, load);
}

TEST(InterpreterKernels, AFoldShadowsTheOuterIndex) {
  std::string text = kernelOnPairs(R"(
    %0 = tw.fold max %x over [1] : f32
    %1 = tw.map sub %x, %0 : f32
    %2 = tw.fold add %1 over [0, 1] : f32
    %3 = tw.map add %2, %1 : f32
    tw.store %3, %out[2 * d0 + d1] : f32)");
  EXPECT_THAT(resultOf(text, {floats({2, 2}, {1, 4, 7, 5})}), ElementsAre(-8, -5, -5, -7));
  EXPECT_THAT(resultOf(text, {floats({0, 2}, {})}), IsEmpty());
}

TEST(InterpreterKernels, ChainedProducts) {
  // (x x^T) x, in which the first product runs over the index that the store runs over too.
  EXPECT_THAT(resultOf(kernelOnPairs(R"(
    %0 = tw.load %in[2 * d2 + d1] : f32
    %1 = tw.dot %x, %0 over [1] : f32
    %2 = tw.dot %1, %0 over [2] : f32
    tw.store %2, %out[2 * d0 + d1] : f32)"),
                       {floats({2, 2}, {1, 2, 3, 4})}),
              ElementsAre(38, 54, 86, 122));
}

TEST(InterpreterKernels, Softmax) {
  constexpr float inf = std::numeric_limits<float>::infinity();
  auto softmax = [&](StringRef option) {
    return resultOf(kernelOnPairs(fmt::format(R"(
      %0 = tw.softmax %x over [1] {} : f32
      tw.store %0, %out[2 * d0 + d1] : f32)",
                                              option)),
                    {floats({3, 2}, {0, std::log(3.0F), 1000, -inf, -inf, -inf})});
  };
  EXPECT_THAT(softmax(""), ElementsAre(FloatEq(0.25), FloatEq(0.75), 1, 0, IsNan(), IsNan()));
  EXPECT_THAT(softmax("nan_to_zero"), ElementsAre(FloatEq(0.25), FloatEq(0.75), 1, 0, 0, 0));
}

TEST(InterpreterKernels, StoresShareAnOutput) {
  EXPECT_THAT(resultOf<int64_t>(kernelOnPairs(R"(
    %0 = tw.constant i64 = 9
    %1 = tw.iota n + d0 : i64
    tw.store %0, %out[2 * d0] : i64
    tw.store %1, %out[2 * d0 + 1] : i64)",
                                              "i64"),
                                {integers({2, 2}, {})}),
              ElementsAre(9, 2, 9, 3));
}

TEST(InterpreterKernels, FaultsNameTheirNodes) {
  std::string text = kernelOnPairs(R"(
    %0 = tw.lookup %in[d1] at %x below [n] times [2] : i64
    %1 = tw.map div %x, %0 : i64
    tw.store %1, %out[2 * d0 + d1] : i64)",
                                   "i64", R"(blame ["pick", "divide"])");
  EXPECT_THAT(resultOf<int64_t>(text, {integers({2, 2}, {1, -2, -1, 1})}),
              ElementsAre(-1, 1, 1, 1));
  EXPECT_EQ(errorOf(ErrorKind::Input, text, {integers({1, 2}, {1, 1})}),
            R"(node "pick": index 1 is out of range for an axis of size 1)");
  EXPECT_EQ(errorOf(ErrorKind::Input, text, {integers({1, 2}, {0, 0})}),
            R"(node "divide": integer division by zero)");
}

TEST(InterpreterKernels, WrongOffsets) {
  auto error = [](StringRef body) {
    return errorOf(ErrorKind::Model, kernelOnPairs(body), {floats({2, 2}, {})});
  };
  EXPECT_EQ(error(R"(%0 = tw.load %in[d0 - 1] : f32
                     tw.store %0, %out[2 * d0 + d1] : f32)"),
            "kernel @k reads element -1 of input 0, which has 4");
  EXPECT_EQ(error("tw.store %x, %out[3 * d0 + d1] : f32"),
            "kernel @k writes element 4 of output 0, which has 4");
  EXPECT_EQ(error("tw.store %x, %out[d0 + d1] : f32"),
            "kernel @k never writes element 3 of output 0");
}

} // namespace
} // namespace tw::interpreter
