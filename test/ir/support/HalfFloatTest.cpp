// The host's 16-bit floats against APFloat, at every value and on both sides of every tie.

#include "ir/support/HalfFloat.h"

#include "llvm/ADT/APFloat.h"

#include <gtest/gtest.h>

#include <cmath>

namespace tw {
namespace {

using llvm::APFloat;

template <typename Half>
void checkAgainst(const llvm::fltSemantics &semantics) {
  auto valueOf = [&](uint32_t bits) {
    return APFloat(semantics, llvm::APInt(16, bits)).convertToDouble();
  };
  auto checkRounding = [&](double value) {
    APFloat expected(value);
    bool losesInfo = false;
    expected.convert(semantics, APFloat::rmNearestTiesToEven, &losesInfo);
    EXPECT_EQ(std::bit_cast<uint16_t>(Half(value)), expected.bitcastToAPInt().getZExtValue())
        << value;
  };
  for (uint32_t bits = 0; bits <= UINT16_MAX && !testing::Test::HasFailure(); ++bits) {
    double value = valueOf(bits);
    double widened = Half::fromBits(bits);
    if (std::isnan(value)) {
      EXPECT_TRUE(std::isnan(widened) && std::isnan(Half(widened))) << bits;
      continue;
    }
    EXPECT_EQ(std::bit_cast<uint64_t>(widened), std::bit_cast<uint64_t>(value)) << bits;
    checkRounding(value);
    if (value == 0 || std::isinf(value))
      continue;
    double halfStep = (value - valueOf(bits - 1)) / 2;
    for (double tie : {value - halfStep, value + halfStep})
      for (double near : {std::nextafter(tie, 0), tie, std::nextafter(tie, 2 * tie)})
        checkRounding(near);
  }
  for (double extreme : {1e300, -1e300, 1e-300, 5e-324})
    checkRounding(extreme);
}

TEST(HalfFloat, F16AgreesWithApFloat) { checkAgainst<Float16>(APFloat::IEEEhalf()); }
TEST(HalfFloat, Bf16AgreesWithApFloat) { checkAgainst<BFloat16>(APFloat::BFloat()); }

} // namespace
} // namespace tw
