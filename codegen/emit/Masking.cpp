#include "codegen/emit/Masking.h"

#include "codegen/emit/Softmax.h"

namespace tw::emit {

/// The exponential of less than this is zero, even in f64.
constexpr double vanishingScore = -750;

static bool isMonotonicIn(mlir::OpOperand &use) {
  auto map = dyn_cast<MapOp>(use.getOwner());
  if (!map || !isFloat(dtypeOf(map)))
    return false;
  if (map.getFn() == Fn::Div)
    return use.getOperandNumber() == 0;
  return llvm::is_contained(
      {Fn::Add, Fn::Sub, Fn::Mul, Fn::Neg, Fn::Min, Fn::Max, Fn::Tanh, Fn::Select, Fn::Cast},
      map.getFn());
}

std::optional<ScoreRange> ScoreRange::of(const Frame &frame, const Attention &attention) {
  Value product = attention.dotOfScores();
  Value score = attention.formula();
  bool isMasked = false;
  for (Value value = product; value != score; value = value.user_begin()->getResult(0)) {
    if (!value.hasOneUse() || !isMonotonicIn(*value.use_begin()))
      return std::nullopt;
    for (Value other : value.user_begin()->getOperands())
      isMasked |= other != value && frame.structure.indicesOf(other).contains(attention.key);
  }
  return isMasked ? std::optional(ScoreRange(frame, product, score)) : std::nullopt;
}

std::pair<Val, Val> ScoreRange::extremes(Point point) const {
  point.hoist(score, product);
  auto scoreFor = [&](double given) {
    Point copy = point;
    copy.set(product, frame->emitter.constant(given, dtypeOf(product)));
    return copy.get(score);
  };
  return {scoreFor(-largestProduct), scoreFor(largestProduct)};
}

Val ScoreRange::lowest(const Point &point) const {
  auto [first, second] = extremes(point);
  return minimum(first, second);
}

Val ScoreRange::isHidden(const Point &point, Val largest) const {
  auto [first, second] = extremes(point);
  // A NaN fails every comparison, and so stays visible.
  auto vanishes = [&](Val bound) {
    return (bound - largest < vanishingScore) | eq(bound, -infinity);
  };
  return vanishes(first) & vanishes(second);
}

} // namespace tw::emit
