// The corners of the table in the description of `tw.map`.

#include "test/ir/interpreter/Run.h"

#include <cmath>
#include <limits>

namespace tw::interpreter {
namespace {

using testing::ElementsAre;
using testing::FloatEq;
using testing::IsNan;

constexpr float nan = std::numeric_limits<float>::quiet_NaN();
constexpr float inf = std::numeric_limits<float>::infinity();

/// The result has the type `to`, or else that of the operands.
template <typename T, typename Result = T>
std::vector<Result> map(StringRef fn, DType from, const std::vector<std::vector<T>> &operands,
                        std::optional<DType> to = {}) {
  SmallVector<std::string> names;
  SmallVector<Tensor> inputs;
  for (const std::vector<T> &operand : operands) {
    names.push_back(fmt::format("%x{}", names.size()));
    inputs.push_back(tensorOf(from, {std::ssize(operand)}, operand));
  }
  std::string type = fmt::format("{}[n]", nameOf(from));
  return resultOf<Result>(
      fmt::format(R"(tw.graph({0}: {1}) {{
                       %0 = tw.map {2} {3} : {4} -> {5}[n]
                       tw.output ["y"] %0 : {5}[n]
                     }})",
                  llvm::join(names, ": " + type + ", "), type, fn, llvm::join(names, ", "),
                  llvm::join(SmallVector<std::string>(names.size(), type), ", "),
                  nameOf(to.value_or(from))),
      inputs);
}

TEST(InterpreterScalars, IntegerDivisionSigns) {
  std::vector<std::vector<int64_t>> operands{{-9, 9, -9, INT64_MIN}, {4, -4, -4, -1}};
  EXPECT_THAT(map("div", DType::I64, operands), ElementsAre(-2, -2, 2, INT64_MIN));
  EXPECT_THAT(map("mod", DType::I64, operands), ElementsAre(3, -3, -1, 0));
  EXPECT_THAT(map("rem", DType::I64, operands), ElementsAre(-1, 1, -1, 0));
}

TEST(InterpreterScalars, IntegersWrap) {
  EXPECT_THAT(map<int8_t>("add", DType::I8, {{127}, {1}}), ElementsAre(-128));
  EXPECT_THAT(map<int8_t>("div", DType::I8, {{-128}, {-1}}), ElementsAre(-128));
  EXPECT_THAT(map<int8_t>("abs", DType::I8, {{-128, -3}}), ElementsAre(-128, 3));
  EXPECT_THAT(map<uint16_t>("mul", DType::U16, {{65535}, {65535}}), ElementsAre(1));
  EXPECT_THAT(map<uint8_t>("neg", DType::U8, {{1}}), ElementsAre(255));
}

TEST(InterpreterScalars, TheHighestBitOfAU64IsNoSign) {
  std::vector<std::vector<uint64_t>> operands{{UINT64_MAX}, {2}};
  EXPECT_THAT(map("div", DType::U64, operands), ElementsAre(INT64_MAX));
  EXPECT_THAT(map("max", DType::U64, operands), ElementsAre(UINT64_MAX));
  EXPECT_THAT((map<uint64_t, float>("cast", DType::U64, {{UINT64_MAX}}, DType::F32)),
              ElementsAre(0x1p64F));
}

TEST(InterpreterScalars, IntegerPowers) {
  EXPECT_THAT(
      map<int32_t>("pow", DType::I32, {{3, 0, 2, 2, 1, -1, -1}, {4, 0, 32, -1, -5, -3, -2}}),
      ElementsAre(81, 1, 0, 0, 1, -1, 1));
}

TEST(InterpreterScalars, FloatRemainders) {
  std::vector<std::vector<float>> operands{{-5.5, 5.5, 1}, {2, -2, 0}};
  EXPECT_THAT(map("mod", DType::F32, operands), ElementsAre(0.5, -0.5, IsNan()));
  EXPECT_THAT(map("rem", DType::F32, operands), ElementsAre(-1.5, 1.5, IsNan()));
}

TEST(InterpreterScalars, NanOperands) {
  std::vector<std::vector<float>> operands{{nan, 5, 1, 2}, {5, nan, 2, 2}};
  EXPECT_THAT(map("min", DType::F32, operands), ElementsAre(IsNan(), IsNan(), 1, 2));
  EXPECT_THAT(map("max", DType::F32, operands), ElementsAre(IsNan(), IsNan(), 2, 2));
  auto compare = [&](StringRef fn) {
    return map<float, uint8_t>(fn, DType::F32, operands, DType::Bool);
  };
  EXPECT_THAT(compare("eq"), ElementsAre(0, 0, 0, 1));
  EXPECT_THAT(compare("ne"), ElementsAre(1, 1, 1, 0));
  EXPECT_THAT(compare("lt"), ElementsAre(0, 0, 1, 0));
  EXPECT_THAT(compare("le"), ElementsAre(0, 0, 1, 1));
}

TEST(InterpreterScalars, FloatFunctions) {
  EXPECT_THAT(map<float>("round", DType::F32, {{0.5, 1.5, 2.5, -2.5}}), ElementsAre(0, 2, 2, -2));
  EXPECT_THAT(map<float>("sigmoid", DType::F32, {{-inf, 0, std::log(3.0F), inf, nan}}),
              ElementsAre(0, 0.5, FloatEq(0.75), 1, IsNan()));
}

TEST(InterpreterScalars, Casts) {
  EXPECT_THAT((map<float, int8_t>("cast", DType::F32, {{-1.9, 1.9, 128, -inf, nan}}, DType::I8)),
              ElementsAre(-1, 1, 127, -128, 0));
  EXPECT_THAT((map<float, uint64_t>("cast", DType::F32, {{-1, 0x1p63, 0x1p64}}, DType::U64)),
              ElementsAre(0, uint64_t{1} << 63, UINT64_MAX));
  EXPECT_THAT((map<float, uint8_t>("cast", DType::F32, {{-0.0, 0.4, nan}}, DType::Bool)),
              ElementsAre(0, 1, 1));
  EXPECT_THAT((map<int32_t, uint8_t>("cast", DType::I32, {{-1, 258}}, DType::U8)),
              ElementsAre(255, 2));
  // By way of a double this would be a tie, and round down.
  int64_t aboveTie = (int64_t{1} << 60) + (int64_t{1} << 36) + 1;
  EXPECT_THAT((map<int64_t, float>("cast", DType::I64, {{aboveTie}}, DType::F32)),
              ElementsAre(0x1p60F + 0x1p37F));
}

TEST(InterpreterScalars, AnyNonZeroByteIsTrue) {
  EXPECT_THAT(map<uint8_t>("and", DType::Bool, {{2, 2}, {4, 0}}), ElementsAre(1, 0));
  EXPECT_THAT(map<uint8_t>("not", DType::Bool, {{2, 0}}), ElementsAre(0, 1));
  EXPECT_THAT(map<uint8_t>("select", DType::Bool, {{2, 0}, {7, 7}, {0, 0}}), ElementsAre(1, 0));
}

} // namespace
} // namespace tw::interpreter
