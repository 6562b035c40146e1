// The table of derivatives. A rule uses its op's result where it can, since that is usually stored
// anyway and its operand is not.

#include "ir/frontend/gradient/Derivatives.h"

#include "ir/frontend/builder/MathFunctions.h"

#include <numbers>

namespace tw::gradient {

bool changesWith(const llvm::DenseSet<Value> &active, mlir::OpResult result) {
  Operation *op = result.getOwner();
  auto hasActive = [&](bool (*isKind)(DType)) {
    return llvm::any_of(op->getOperands(), [&](Value operand) {
      return active.contains(operand) && isKind(dtypeOf(operand));
    });
  };
  if (definedByMap(result, Fn::Bitcast))
    return active.contains(op->getOperand(0));
  if (isInteger(dtypeOf(result)))
    return hasActive(isInteger);
  auto map = dyn_cast<MapOp>(op);
  bool isStep = map && llvm::is_contained({Fn::Floor, Fn::Ceil, Fn::Round}, map.getFn());
  return isFloat(dtypeOf(result)) && !isStep && !isa<DetachOp>(op) && hasActive(isFloat);
}

Error noGradient(Operation *op) {
  auto map = dyn_cast<MapOp>(op);
  StringRef name = map ? stringifyFn(map.getFn()) : op->getName().getStringRef();
  SmallVector<std::string> nodes = sourceNodes(op->getLoc());
  if (nodes.empty())
    return invalid("{} has no gradient", name);
  return invalid("{} has no gradient, and node \"{}\" uses it", name, nodes.front());
}

/// Equal operands share the gradient, unless the op names the one that takes it.
static Formula throughExtreme(GraphBuilder &graph, MapOp op, unsigned operand, const Formula &g) {
  Formula mine(graph, op.getInputs()[operand]);
  Value other = op.getInputs()[1 - operand];
  std::optional<TieWinner> winner = TW_TRY(tieWinnerOf(op));
  if (winner == (operand == 0 ? TieWinner::Second : TieWinner::First))
    return select(Formula(graph, op.getResult()) == other, 0, g);
  Formula loses = op.getFn() == Fn::Max ? mine < other : mine > other;
  return select(loses, 0, winner ? g : select(mine == other, g * 0.5, g));
}

/// 0 to the power 0 is taken to be flat in both directions, where the formulas give NaN.
static Formula throughPower(GraphBuilder &graph, MapOp op, unsigned operand, const Formula &g) {
  Formula base(graph, op.getInputs()[0]);
  Formula exponent(graph, op.getInputs()[1]);
  if (operand == 1)
    return g * op.getResult() * log(select(base == 0, 1, base));
  if (splatOf(op.getInputs()[1]).value_or(0) == 0)
    base = select((base == 0) & (exponent == 0), 1, base);
  return g * exponent * pow(base, exponent - 1);
}

Formula timesDerivative(GraphBuilder &graph, MapOp op, unsigned operand, const Formula &g) {
  Formula x(graph, op.getInputs().front());
  Formula y(graph, op.getInputs().back());
  Formula result(graph, op.getResult());
  bool isFirst = operand == 0;
  switch (op.getFn()) {
  case Fn::Add:
  case Fn::Cast:
    return g;
  case Fn::Sub:
    return isFirst ? g : -g;
  case Fn::Mul:
    return g * (isFirst ? y : x);
  case Fn::Div:
    return isFirst ? g / y : -(g / y * result);
  case Fn::Mod:
  case Fn::Rem:
    return isFirst ? g : g * round((result - x) / y);
  case Fn::Pow:
    return throughPower(graph, op, operand, g);
  case Fn::Min:
  case Fn::Max:
    return throughExtreme(graph, op, operand, g);
  case Fn::Neg:
    return -g;
  case Fn::Abs:
    return select(x < 0, -g, select(x == 0, 0, g));
  case Fn::Sqrt:
    return g * 0.5 / result;
  case Fn::Exp:
    return g * result;
  case Fn::Expm1:
    return g * exp(x);
  case Fn::Log:
    return g / x;
  case Fn::Log1p:
    return g / (x + 1);
  case Fn::Tanh:
    return g * ((1 - result) * (1 + result));
  case Fn::Erf:
    return g * (exp(-square(x)) * (2 * std::numbers::inv_sqrtpi));
  case Fn::Sigmoid:
    return g * (result * (1 - result));
  case Fn::Sin:
    return g * cos(x);
  case Fn::Cos:
    return -(g * sin(x));
  case Fn::Atan:
    return g / (square(x) + 1);
  case Fn::Select:
    return operand == 1 ? select(x, g, 0) : select(x, 0, g);
  default:
    return noGradient(op);
  }
}

} // namespace tw::gradient
