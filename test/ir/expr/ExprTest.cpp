#include "ir/expr/Expr.h"
#include "ir/expr/IndexSpace.h"

#include <gtest/gtest.h>

#include <random>

namespace tw {

// NOLINTNEXTLINE(readability-identifier-naming, misc-use-internal-linkage): GoogleTest finds it.
static void PrintTo(const Expr &expr, std::ostream *os) { *os << expr.str(); }

namespace {

class ExprTest : public testing::Test {
protected:
  Expr batch = Expr::symbol("batch");
  Expr seq = Expr::symbol("seq");
  Expr d0 = Expr::index(0);
  Expr d1 = Expr::index(1);
};

TEST_F(ExprTest, SpellingsOfOneSumAreEqual) {
  EXPECT_EQ((batch + 1) * (seq - 1), seq * batch + seq - batch - 1);
  EXPECT_EQ(seq - seq, 0);
  EXPECT_NE(batch, seq);
  EXPECT_EQ(hash_value(batch * seq), hash_value(seq * batch));
}

TEST_F(ExprTest, DividesPolynomials) {
  EXPECT_EQ(floorDiv(384 * batch * seq, 32 * seq), 12 * batch);
  EXPECT_EQ(exactDiv((batch + seq) * (batch + seq) * 2, batch + seq), 2 * batch + 2 * seq);
  EXPECT_EQ(exactDiv(batch + 1, batch), std::nullopt);
  EXPECT_EQ(floorDiv(-7, 2), -4);
  EXPECT_EQ(mod(-7, 2), 1);
  EXPECT_EQ(mod(7, -2), -1);
  EXPECT_EQ(floorDiv(seq, 0), 0);
}

TEST_F(ExprTest, ComparesOnlyWhatTheFormsShow) {
  EXPECT_EQ(min(seq, seq + batch), seq);
  EXPECT_EQ(max(seq, 0), seq);
  EXPECT_TRUE(provablyAtMost(min(seq, 512), 512));
  EXPECT_FALSE(provablyAtMost(seq, 512));
  EXPECT_FALSE(provablyAtMost(1, seq));
  EXPECT_EQ(min(seq - 2, INT64_MAX).withDims({{"seq", 5}}), 3);
}

TEST_F(ExprTest, FindsStrides) {
  Expr offset = seq * d0 + floorDiv(d1, 2);
  EXPECT_EQ(offset.strideOf(0), seq);
  EXPECT_EQ(offset.strideOf(1), std::nullopt);
  EXPECT_EQ(offset.strideOf(2), Expr(0));
}

TEST_F(ExprTest, ReshapesUndoEachOther) {
  Shape shape{batch, seq, 12, 32};
  IndexSpace axes;
  Shape position = axes.addAll(shape);
  for (auto [axis, coordinate] : llvm::enumerate(delinearize(linearize(position, shape), shape)))
    EXPECT_EQ(axes.simplify(coordinate), position[axis]);
  IndexSpace flat({product(shape)});
  EXPECT_EQ(flat.simplify(linearize(delinearize(d0, shape), shape)), d0);
}

TEST_F(ExprTest, KeepsADivisionThatTheRangeNeeds) {
  EXPECT_EQ(IndexSpace({4, 32}).simplify(mod(32 * d0 + d1, 32)), d1);
  EXPECT_EQ(IndexSpace({4, 33}).simplify(mod(32 * d0 + d1, 32)), mod(d1, 32));
}

TEST_F(ExprTest, RangesAreExact) {
  // The offsets of a dense [batch, seq - 1] tensor, whose stride has terms of both signs.
  auto range = IndexSpace({batch, seq - 1})
                   .rangeOf((seq - 1) * d0 + d1)
                   .value_or(IndexSpace::Bounds{-1, -1});
  DimValues dims{{"batch", 2}, {"seq", 5}};
  EXPECT_EQ(range.low.withDims(dims), 0);
  EXPECT_EQ(range.high.withDims(dims), 7);
  EXPECT_FALSE(IndexSpace({batch, seq}).rangeOf(d0 * d1));
}

/// A random expression beside its value at one point, worked out with plain integers.
struct Sample {
  Expr expr;
  int64_t value;
};

Sample randomSample(std::mt19937 &random, llvm::ArrayRef<Sample> leaves, int depth) {
  auto pick = [&](int64_t count) { return static_cast<int64_t>(random() % count); };
  if (depth == 0)
    return leaves[pick(std::ssize(leaves))];
  auto [a, x] = randomSample(random, leaves, depth - 1);
  auto [b, y] = randomSample(random, leaves, static_cast<int>(pick(depth)));
  int64_t c = 1 + pick(8);
  Sample divisor = pick(3) == 0 ? leaves.front() : Sample{c, c};
  int64_t remainder = ((x % divisor.value) + divisor.value) % divisor.value;
  switch (pick(7)) {
  case 0:
    return {a - b + c, x - y + c};
  case 1:
    return {min(a, b), std::min(x, y)};
  case 2:
    return {max(a, b), std::max(x, y)};
  case 3:
    return {floorDiv(a, divisor.expr), (x - remainder) / divisor.value};
  case 4:
    return {mod(a, divisor.expr), remainder};
  default:
    return {a * divisor.expr + b, x * divisor.value + y};
  }
}

TEST_F(ExprTest, SimplifyingKeepsValuesAndBoundsHold) {
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): the test must repeat.
  IndexSpace space({seq, 4, 6});
  for (int round = 0; round < 20000; ++round) {
    auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
    int64_t length = 1 + below(5);
    std::array point{below(length), below(4), below(6)};
    auto valueOf = [&](const Expr &expr) {
      return expr.withIndices({point[0], point[1], point[2]})
          .withDims({{"seq", length}})
          .constantTerm();
    };
    auto [expr, value] = randomSample(
        random, {{seq, length}, {d0, point[0]}, {d1, point[1]}, {Expr::index(2), point[2]}}, 4);
    ASSERT_EQ(valueOf(expr), value) << expr.str();
    ASSERT_EQ(valueOf(space.simplify(expr)), value) << expr.str();
    ASSERT_TRUE(value >= 0 || !expr.isNonNegative()) << expr.str();
    IndexSpace::Bounds bounds = space.boundsOf(expr).value_or(IndexSpace::Bounds{value, value});
    ASSERT_LE(valueOf(bounds.low), value) << expr.str();
    ASSERT_GE(valueOf(bounds.high), value) << expr.str();
  }
}

} // namespace
} // namespace tw
