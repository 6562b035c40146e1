#include "passes/fusion/AttentionPattern.h"

#include "ir/dialect/FunctionBodies.h"

namespace tw::fusion {
namespace {

/// The operand of `value`, if that reduces the last axis with `fn` for one user.
Value reducedRow(Value value, Fn fn) {
  auto reduce = value.getDefiningOp<ReduceOp>();
  bool matches = reduce && reduce.getFn() == fn && value.hasOneUse() &&
                 reduce.getAxes() == ArrayRef<int64_t>(typeOf(value).getRank() - 1);
  return matches ? reduce.getInput() : nullptr;
}

/// True of f32 and the 16-bit floats, which a kernel computes alike.
bool haveOneArithmetic(Value lhs, Value rhs) {
  return arithmeticTypeOf(dtypeOf(lhs)) == arithmeticTypeOf(dtypeOf(rhs));
}

/// Looks through casts among such types, whose operands have no other user.
Value behindCasts(Value value) {
  MapOp map = definedByMap(value, Fn::Cast);
  Value input = map ? map.getInputs().front() : nullptr;
  bool matches = input && input.hasOneUse() && haveOneArithmetic(input, value) &&
                 shapeOf(input) == shapeOf(value);
  return matches ? behindCasts(input) : value;
}

/// The `x` of `select(x != x, 0, x)`.
Value behindNanGuard(Value value) {
  MapOp select = definedByMap(value, Fn::Select);
  if (!select || splatOf(select.getInputs()[1]) != 0)
    return nullptr;
  Value guarded = select.getInputs()[2];
  MapOp test = definedByMap(select.getInputs()[0], Fn::Ne);
  bool matches = test && test->hasOneUse() && test.getInputs()[0] == guarded &&
                 test.getInputs()[1] == guarded && guarded.hasNUses(3);
  return matches && guarded.getType() == value.getType() ? guarded : nullptr;
}

/// The `x` of `exp(x - max x) / sum exp(x - max x)` along the last axis.
Value behindSoftmax(Value value) {
  MapOp quotient = definedByMap(value, Fn::Div);
  if (!quotient)
    return nullptr;
  MapOp exponential = definedByMap(quotient.getInputs()[0], Fn::Exp);
  if (!exponential || !exponential.getResult().hasNUses(2) ||
      reducedRow(quotient.getInputs()[1], Fn::Add) != exponential)
    return nullptr;
  MapOp shifted = definedByMap(exponential.getInputs()[0], Fn::Sub);
  if (!shifted || !shifted->hasOneUse())
    return nullptr;
  Value input = shifted.getInputs()[0];
  bool matches = input.hasNUses(2) && reducedRow(shifted.getInputs()[1], Fn::Max) == input;
  return matches && input.getType() == value.getType() ? input : nullptr;
}

bool keepsRows(ReshapeOp op) {
  return !shapeOf(op.getInput()).empty() && shapeOf(op.getInput()).back() == shapeOf(op).back();
}

/// Appends the ops from `value` back to a product of the same size, if there is such a path.
bool findScores(Value value, SmallVector<Operation *> &chain) {
  constexpr size_t longestChain = 16; // Scale, bias, soft cap and several masks fit.
  Operation *op = value.getDefiningOp();
  if (!op || chain.size() >= longestChain)
    return false;
  chain.push_back(op);
  if (auto product = dyn_cast<MatmulOp>(op); product && shapeOf(product.getLhs()).back() != 1)
    return true;
  if (auto reshape = dyn_cast<ReshapeOp>(op);
      (isElementwise(op) && !isPartialFunction(value)) || (reshape && keepsRows(reshape)))
    for (Value operand : op->getOperands())
      if (operand.hasOneUse() && haveOneArithmetic(operand, value) &&
          typeOf(operand).getNumElements() == typeOf(value).getNumElements() &&
          findScores(operand, chain))
        return true;
  chain.pop_back();
  return false;
}

} // namespace

std::optional<AttentionPattern> AttentionPattern::match(MatmulOp result) {
  AttentionPattern pattern;
  pattern.weights = result.getLhs();
  if (shapeOf(pattern.weights).back() == 1 || shapeOf(result).back() == 1)
    return std::nullopt;
  if (auto reshape = pattern.weights.getDefiningOp<ReshapeOp>();
      reshape && reshape->hasOneUse() && keepsRows(reshape)) {
    pattern.chain.push_back(reshape);
    pattern.weights = reshape.getInput();
  }
  if (!pattern.weights.hasOneUse())
    return std::nullopt;
  Value guarded = behindNanGuard(behindCasts(pattern.weights));
  pattern.nanToZero = static_cast<bool>(guarded);
  pattern.scores = behindSoftmax(behindCasts(guarded ? guarded : pattern.weights));
  if (!pattern.scores || !findScores(pattern.scores, pattern.chain))
    return std::nullopt;
  return pattern;
}

} // namespace tw::fusion
