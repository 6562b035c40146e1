#include "ir/Means.h"

namespace tw {

Expr reducedCount(ReduceOp op) {
  Expr count = 1;
  for (int64_t axis : op.getAxes())
    count *= shapeOf(op.getInput())[axis];
  return count;
}

/// True if every element of the float `value` is `count`, as nearly as f32 can say.
static bool holds(Value value, const Expr &count) {
  value = stripReshapes(value);
  if (std::optional<double> number = splatOf(value))
    return count.asConstant() &&
           static_cast<float>(*number) == static_cast<float>(count.constantTerm());
  MapOp cast = definedByMap(value, Fn::Cast);
  auto iota = cast ? stripReshapes(cast.getInputs().front()).getDefiningOp<IotaOp>() : nullptr;
  return iota && iota.getValue() == count;
}

ReduceOp sumBehindMean(Operation *op) {
  auto division = dyn_cast<MapOp>(op);
  if (!division || division.getFn() != Fn::Div || !isFloat(dtypeOf(division)) ||
      division.getInputs()[0].getType() != division.getType())
    return nullptr;
  auto sum = stripReshapes(division.getInputs()[0]).getDefiningOp<ReduceOp>();
  bool isMean = sum && sum.getFn() == Fn::Add && holds(division.getInputs()[1], reducedCount(sum));
  return isMean ? sum : nullptr;
}

} // namespace tw
