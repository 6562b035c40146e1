#include "ir/analysis/Means.h"

namespace tw {

Expr reducedCount(ReduceOp op) {
  Expr count = 1;
  for (int64_t axis : op.getAxes())
    count *= shapeOf(op.getInput())[axis];
  return count;
}

/// True if every element of `value` is what its type has for `number`. An f16 or a bf16 must be it.
static bool holdsNumber(Value value, double number) {
  return splatOf(stripReshapes(value)) ==
         (dtypeOf(value) == DType::F32 ? static_cast<float>(number) : number);
}

static bool holds(Value value, const Expr &count) {
  if (count.asConstant() && holdsNumber(value, static_cast<double>(count.constantTerm())))
    return true;
  MapOp cast = definedByMap(stripReshapes(value), Fn::Cast);
  auto iota = cast ? stripReshapes(cast.getInputs().front()).getDefiningOp<IotaOp>() : nullptr;
  return iota && iota.getValue() == count;
}

ReduceOp sumBehindMean(Operation *op) {
  auto map = dyn_cast<MapOp>(op);
  if (!map || (map.getFn() != Fn::Div && map.getFn() != Fn::Mul) || !isFloat(dtypeOf(map)))
    return nullptr;
  for (unsigned side : {0, 1}) {
    Value total = map.getInputs()[side];
    Value other = map.getInputs()[1 - side];
    auto sum = stripReshapes(total).getDefiningOp<ReduceOp>();
    if (!sum || sum.getFn() != Fn::Add || total.getType() != map.getType())
      continue;
    Expr count = reducedCount(sum);
    if (map.getFn() == Fn::Div
            ? side == 0 && holds(other, count)
            : count.asConstant() &&
                  holdsNumber(other, 1 / static_cast<double>(count.constantTerm())))
      return sum;
  }
  return nullptr;
}

} // namespace tw
