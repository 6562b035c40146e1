// What `tenweld check` concludes from faults that no model of the tests can show on demand.

#include "tools/cli/Culprit.h"

#include <gmock/gmock.h>

namespace tw::cli {
namespace {

using testing::HasSubstr;
using testing::Not;

SmallVector<Tensor> outputOf(float value) {
  return {llvm::cantFail(Tensor::copyOf(DType::F32, {}, &value))};
}

TEST(Culprit, OneRunThatDiffersInTheLastBitShowsARace) {
  int runs = 0;
  auto racy = [&] { return outputOf(++runs == 3 ? std::nextafter(1.0F, 2.0F) : 1); };
  EXPECT_FALSE(llvm::cantFail(isRepeatable(outputOf(1), racy)));
  EXPECT_TRUE(llvm::cantFail(isRepeatable(outputOf(NAN), [] { return outputOf(NAN); })));
}

TEST(Culprit, OnlyASmallAndSteadyErrorIsSaidToAddUp) {
  auto cause = [](float actual, bool isRepeatable, bool agreesWhenKept) {
    Culprit culprit{.isRepeatable = isRepeatable,
                    .agreesWhenKept = agreesWhenKept,
                    .isNear = areNear(outputOf(actual), outputOf(1), {})};
    return culprit.remainingCause().str();
  };
  EXPECT_THAT(cause(1.0003, true, false), HasSubstr("add up"));
  EXPECT_THAT(cause(3.8, true, false), HasSubstr("large"));
  EXPECT_THAT(cause(NAN, true, false), HasSubstr("large"));
  EXPECT_THAT(cause(1.0003, false, false), Not(HasSubstr("add up")));
  EXPECT_THAT(cause(1.0003, true, true), HasSubstr("memory plan"));
}

} // namespace
} // namespace tw::cli
