// What `tenweld check` counts as a difference.

#include "tools/cli/Compare.h"

#include <gtest/gtest.h>

#include <limits>

namespace tw::cli {
namespace {

constexpr float nan = std::numeric_limits<float>::quiet_NaN();
constexpr float inf = std::numeric_limits<float>::infinity();

template <typename T>
Tensor vectorOf(DType dtype, std::vector<T> values) {
  return llvm::cantFail(Tensor::copyOf(dtype, {std::ssize(values)}, values.data()));
}

Tensor floats(std::vector<float> values) { return vectorOf(DType::F32, std::move(values)); }

TEST(Compare, ScalesWithTheOutput) {
  EXPECT_EQ(compare(floats({1000, 0.01}), floats({1000, 0}), {}).differences, 0);
  EXPECT_EQ(compare(floats({1e-6, 1e-8}), floats({1e-6, 0}), {}).differences, 1);
}

TEST(Compare, TiesExplainOnlyAnErrorAsSmallAsTheirs) {
  constexpr size_t count = 100;
  Tensor expected = floats(std::vector<float>(count, 8));
  Tensor flipped = floats(std::vector<float>(count, 9));
  auto explains = [&](float first, float others) {
    std::vector<float> actual(count, others);
    actual.front() = first;
    return isWithinReachOfTies(floats(actual), expected, flipped);
  };
  EXPECT_TRUE(explains(10, 7));
  EXPECT_FALSE(explains(11, 11));
  EXPECT_FALSE(explains(13, 8));
  EXPECT_FALSE(explains(nan, 8));
  EXPECT_FALSE(isWithinReachOfTies(flipped, expected, expected));
}

TEST(Compare, IsTighterForF64) {
  auto doubles = [](double value) { return vectorOf<double>(DType::F64, {value}); };
  EXPECT_EQ(compare(floats({1.000001}), floats({1}), {}).differences, 0);
  EXPECT_EQ(compare(doubles(1.000001), doubles(1), {}).differences, 1);
}

TEST(Compare, MaskValuesExcuseNothing) {
  float lowest = std::numeric_limits<float>::lowest();
  EXPECT_EQ(compare(floats({lowest, -1e9, 2}), floats({lowest, -1e9, 1}), {}).differences, 1);
}

TEST(Compare, ReportsTheWorstOfTheElementsThatDiffer) {
  Comparison result = compare(floats({1000.5, 1.125, 2.25, 3}), floats({1000, 1, 2, 3}),
                              {.relative = 1e-3, .absolute = 0});
  EXPECT_EQ(result.differences, 2);
  EXPECT_EQ(result.worst, 2);
  EXPECT_EQ(result.error, 0.25);
}

TEST(Compare, NonFiniteValuesMustMatchInPlace) {
  Tolerance loose{.relative = 1e30, .absolute = 1e300};
  EXPECT_EQ(compare(floats({nan, inf, -inf}), floats({nan, inf, -inf}), {}).differences, 0);
  EXPECT_EQ(
      compare(floats({nan, 1, inf, inf, 1}), floats({1, nan, -inf, nan, inf}), loose).differences,
      5);
}

TEST(Compare, IntegersAreExact) {
  constexpr int64_t large = int64_t{1} << 60;
  Comparison result = compare(vectorOf<int64_t>(DType::I64, {large + 1, -5}),
                              vectorOf<int64_t>(DType::I64, {large, -5}), {.absolute = 10});
  EXPECT_EQ(result.differences, 1);
  EXPECT_EQ(result.error, 1);
}

TEST(Compare, PoisonAgreesNowhere) {
  for (const Tensor &expected : {floats({0, nan, inf}), vectorOf<int8_t>(DType::I8, {0, 1, -1}),
                                 vectorOf<uint8_t>(DType::Bool, {0, 1, 1})})
    EXPECT_EQ(compare(llvm::cantFail(poisonFor(expected)), expected, {}).differences, 3);
}

} // namespace
} // namespace tw::cli
