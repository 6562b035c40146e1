// Formulas compute what they say, and carry their first error.

#include "ir/frontend/builder/Formula.h"

#include "ir/dialect/Context.h"

#include <gtest/gtest.h>

namespace tw {
namespace {

class FormulaTest : public testing::Test {
protected:
  std::vector<float> valuesOf(const Formula &formula) {
    Tensor tensor = llvm::cantFail(graph.known().demandTensor(llvm::cantFail(formula.get())));
    return tensor.elements<float>().vec();
  }

  static std::string errorOf(const Formula &formula) {
    Expected<Value> result = formula;
    return result ? "" : takeError(result.takeError()).text;
  }

  Context context;
  GraphBuilder graph{context.get()};
};

TEST_F(FormulaTest, NumbersTakeTheTypeOfTheTensorBesideThem) {
  Formula x = positions(graph, 4, 0, DType::F32);
  EXPECT_EQ(valuesOf(select(x > 1, 0.5, -x) + Expr(3) * x - x.mean(0)),
            (std::vector<float>{-1.5, 0.5, 5, 8}));
}

TEST_F(FormulaTest, TheFirstErrorIsPassedOn) {
  Formula wrong = positions(graph, 2) + positions(graph, 3);
  Formula later = sqrt(wrong).sum(7) * 2;
  EXPECT_EQ(errorOf(later), "cannot broadcast i64[2] and i64[3] together");
  EXPECT_EQ(errorOf(wrong), errorOf(later));
}

TEST_F(FormulaTest, ANeedToKnowMoreStaysOne) {
  Expected<Value> result = Formula(llvm::make_error<UnknownValue>(Value())) + positions(graph, 2);
  EXPECT_TRUE(result.errorIsA<UnknownValue>());
  llvm::consumeError(result.takeError());
}

} // namespace
} // namespace tw
