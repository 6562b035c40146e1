// The arithmetic of the table of sizes. The quotients and remainders are Python's.

#include "runtime/core/Sizes.h"

#include <gtest/gtest.h>

#include <limits>
#include <optional>

namespace tw::rt {
namespace {

std::optional<int64_t> evaluate(SizeOp::Kind kind, int64_t lhs, int64_t rhs) {
  Executable executable{.sizeOps = {{.constant = lhs}, {.constant = rhs}, {kind, 0, 1}}};
  std::vector<int64_t> sizes;
  if (evaluateSizes(executable, {}, sizes))
    return std::nullopt;
  return sizes.back();
}

TEST(Sizes, DivisionRoundsDown) {
  struct Case {
    int64_t lhs, rhs, quotient, remainder;
  };
  for (auto [lhs, rhs, quotient, remainder] :
       {Case{9, 4, 2, 1}, Case{-9, 4, -3, 3}, Case{9, -4, -3, -3}, Case{-9, -4, 2, -1},
        Case{-8, 4, -2, 0}, Case{7, -1, -7, 0}}) {
    EXPECT_EQ(evaluate(SizeOp::FloorDiv, lhs, rhs), quotient) << lhs << " / " << rhs;
    EXPECT_EQ(evaluate(SizeOp::Mod, lhs, rhs), remainder) << lhs << " % " << rhs;
  }
}

TEST(Sizes, DivisionNeverTraps) {
  constexpr int64_t lowest = std::numeric_limits<int64_t>::min();
  EXPECT_EQ(evaluate(SizeOp::FloorDiv, 5, 0), 0);
  EXPECT_EQ(evaluate(SizeOp::Mod, 5, 0), 5);
  EXPECT_EQ(evaluate(SizeOp::FloorDiv, lowest, -1), std::nullopt);
  EXPECT_EQ(evaluate(SizeOp::Mod, lowest, -1), 0);
}

TEST(Sizes, MinAndMaxAreSigned) {
  EXPECT_EQ(evaluate(SizeOp::Min, -3, 2), -3);
  EXPECT_EQ(evaluate(SizeOp::Max, -3, 2), 2);
}

} // namespace
} // namespace tw::rt
