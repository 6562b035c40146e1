#include "codegen/emit/Masking.h"

#include "ir/analysis/FlashAttention.h"

#include <cmath>

namespace tw::emit {

/// The exponential of less than this is zero, even in f64.
constexpr double vanishingScore = -750;
/// What `hidesBlock` assumes for `largest`, and the highest bound that it then takes for hidden.
/// The lowest f16 plus a product of 2¹⁵ is still below that bound.
constexpr double assumedLargest = -0x1p13, highestHidden = -0x1p14;
static_assert(highestHidden - assumedLargest < vanishingScore);

/// Whether a single chain of float maps leads from the product to the score, and `accepts` takes
/// each of them, along with the operand that comes from the product.
static bool isChainOf(const Masking &masking,
                      llvm::function_ref<bool(MapOp, mlir::OpOperand &)> accepts) {
  for (Value value = masking.product; value != masking.score;
       value = value.user_begin()->getResult(0)) {
    auto map = value.hasOneUse() ? dyn_cast<MapOp>(*value.user_begin()) : nullptr;
    if (!map || !isFloat(dtypeOf(map)) || !accepts(map, *value.use_begin()))
      return false;
  }
  return true;
}

bool Masking::canHideSingleKeys() const {
  bool hasMask = false;
  auto isMonotonic = [&](MapOp map, mlir::OpOperand &use) {
    for (Value other : map.getInputs())
      hasMask |= other != use.get() && frame.structure.indicesOf(other).contains(key);
    return slopeOf(use) != Slope::None;
  };
  return isChainOf(*this, isMonotonic) && hasMask;
}

/// At a point only the product has a range, so the score's bounds are its values for the two
/// extreme products, in either order.
static std::pair<Val, Val> boundsAt(const Masking &masking, Point point) {
  point.hoist(masking.score, masking.product);
  auto scoreFor = [&](double product) {
    Val known = masking.frame.emitter.constant(product, dtypeOf(masking.product));
    return point.with(masking.product, known).get(masking.score);
  };
  return {scoreFor(-masking.largestProduct), scoreFor(masking.largestProduct)};
}

Val Masking::lowestScore(const Point &point) const {
  auto [first, second] = boundsAt(*this, point);
  return minimum(first, second);
}

Val Masking::hidesKey(const Point &point, Val largest) const {
  auto hides = [&](Val bound) { return (bound - largest < vanishingScore) | eq(bound, -infinity); };
  auto [first, second] = boundsAt(*this, point);
  return hides(first) & hides(second);
}

Val Masking::hidesBlock(Intervals block) const {
  block.assume(product, frame.emitter.constant(-largestProduct, dtypeOf(product)),
               frame.emitter.constant(largestProduct, dtypeOf(product)));
  return block.get(score).isAtMost(makesAssumption() ? highestHidden : -infinity);
}

bool Masking::makesAssumption() const {
  return readsMask || llvm::any_of(frame.structure.slice(score, product), [](Operation *op) {
           Value result = op->getResult(0);
           double number = isFloat(dtypeOf(result)) ? splatOf(result).value_or(0) : 0;
           return std::isfinite(number) && number <= highestHidden;
         });
}

Val Masking::breaksAssumption(Val largest) { return largest < assumedLargest; }

std::optional<Masking::Unmasked> Masking::unmasked(double scale) const {
  Unmasked form{scale, {}};
  auto absorb = [&](MapOp map, mlir::OpOperand &use) {
    Fn fn = map.getFn();
    unsigned position = use.getOperandNumber();
    if (slopeOf(use) == Slope::Either) {
      std::optional<double> factor = scaleOf(map.getInputs()[1 - position]);
      if (factor)
        form.factor *= fn == Fn::Mul ? *factor : 1 / *factor;
      return factor && std::isnormal(static_cast<float>(form.factor));
    }
    if (fn == Fn::Select)
      form.conditions.emplace_back(map.getInputs()[0], position == 1);
    else if (fn == Fn::Add || (fn == Fn::Sub && position == 0))
      form.conditions.emplace_back(map.getInputs()[1 - position], 0);
    else
      return fn == Fn::Cast;
    return true;
  };
  return isChainOf(*this, absorb) ? std::optional(form) : std::nullopt;
}

} // namespace tw::emit
