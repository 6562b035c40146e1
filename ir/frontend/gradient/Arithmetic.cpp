// The rules for maps, reductions and matrix products.

#include "ir/frontend/gradient/Derivatives.h"
#include "ir/frontend/gradient/Sweep.h"

namespace tw::gradient {

/// The cotangent's mask, if that takes or leaves whole runs along `axes` of `value`. Such a mask
/// holds before a sum along them too, which keeps the NaNs of a fully masked row of attention out.
static Value maskAcross(Cotangent cotangent, Value value, ArrayRef<int64_t> axes) {
  Shape rows(shapeOf(value));
  for (int64_t axis : axes)
    rows[axis] = 1;
  return cotangent.mask && broadcastsTo(shapeOf(cotangent.mask), rows) ? cotangent.mask : nullptr;
}

//===------------------------------------------------------------------------------------------===//
// Softmax
//===------------------------------------------------------------------------------------------===//
// Op by op its gradient is right too, but spends two more reductions on a maximum that cancels.

namespace {

/// `exp(shifted)` and its sum, where `shifted` is `scores` less anything that is constant along the
/// summed axes.
struct Exponentials {
  static std::optional<Exponentials> match(const Sweep &sweep, Value total) {
    auto sum = total.getDefiningOp<ReduceOp>();
    MapOp weights = sum && sum.getFn() == Fn::Add ? definedByMap(sum.getInput(), Fn::Exp) : nullptr;
    MapOp shifted = weights ? definedByMap(weights.getInputs()[0], Fn::Sub) : nullptr;
    if (!shifted || shifted.getInputs()[0].getType() != weights.getType() ||
        !broadcastsTo(shapeOf(shifted.getInputs()[1]), shapeOf(total)) || sweep.isRoot(total) ||
        sweep.isRoot(weights) || sweep.isRoot(shifted))
      return std::nullopt;
    return Exponentials{shifted.getInputs()[0], shifted, weights, sum.getAxes()};
  }

  Value scores, shifted, weights;
  ArrayRef<int64_t> axes;
};

} // namespace

static std::optional<Exponentials> matchSoftmax(const Sweep &sweep, Value value) {
  MapOp quotient = definedByMap(value, Fn::Div);
  auto found = quotient ? Exponentials::match(sweep, quotient.getInputs()[1]) : std::nullopt;
  return found && found->weights == quotient.getInputs()[0] &&
                 found->weights.getType() == value.getType()
             ? found
             : std::nullopt;
}

Value scoresOfSoftmax(const Sweep &sweep, Value weights) {
  std::optional<Exponentials> found = matchSoftmax(sweep, weights);
  bool isAlongLast = found && found->axes == ArrayRef<int64_t>(typeOf(weights).getRank() - 1);
  return isAlongLast ? found->scores : nullptr;
}

/// Attention's `select(w != w, 0, w)` around a softmax. Its result in the place of the softmax's
/// gives a fully masked row the gradient 0.
static std::optional<Exponentials> matchGuardedSoftmax(const Sweep &sweep, MapOp op) {
  if (splatOf(op.getInputs()[1]) != 0)
    return std::nullopt;
  Value weights = op.getInputs()[2];
  MapOp test = definedByMap(op.getInputs()[0], Fn::Ne);
  if (!test || llvm::count(test.getInputs(), weights) != 2 || weights.getType() != op.getType() ||
      sweep.isRoot(weights))
    return std::nullopt;
  if (MapOp narrowing = definedByMap(weights, Fn::Cast))
    weights = narrowing.getInputs()[0];
  return sweep.isRoot(weights) ? std::nullopt : matchSoftmax(sweep, weights);
}

static std::optional<Exponentials> matchLogSoftmax(const Sweep &sweep, MapOp op) {
  MapOp logarithm = op.getFn() == Fn::Sub ? definedByMap(op.getInputs()[1], Fn::Log) : nullptr;
  if (!logarithm || sweep.isRoot(logarithm))
    return std::nullopt;
  std::optional<Exponentials> found = Exponentials::match(sweep, logarithm.getInputs()[0]);
  return found && found->shifted == op.getInputs()[0] && found->shifted.getType() == op.getType()
             ? found
             : std::nullopt;
}

//===------------------------------------------------------------------------------------------===//
// Maps
//===------------------------------------------------------------------------------------------===//

static Error pullBackSelect(Sweep &sweep, MapOp op, Cotangent cotangent) {
  Formula condition = sweep.of(op.getInputs()[0]);
  for (unsigned operand : {1, 2}) {
    Formula isTaken = operand == 1 ? condition : ~condition;
    Value mask = TW_TRY(cotangent.mask ? isTaken & cotangent.mask : isTaken);
    TW_TRY(sweep.add(op.getInputs()[operand], sweep.of(cotangent.value), mask));
  }
  return Error::success();
}

Error pullBack(Sweep &sweep, MapOp op, Cotangent cotangent) {
  Formula result = sweep.of(op);
  if (auto softmax =
          op.getFn() == Fn::Select ? matchGuardedSoftmax(sweep, op) : matchSoftmax(sweep, op)) {
    Formula weights = result.to(dtypeOf(softmax->scores));
    Formula g = sweep.resolve(cotangent).to(dtypeOf(softmax->scores));
    return sweep.add(softmax->scores, weights * (g - (g * weights).sum(softmax->axes)),
                     maskAcross(cotangent, op, softmax->axes));
  }
  if (std::optional<Exponentials> logSoftmax = matchLogSoftmax(sweep, op)) {
    Formula g = sweep.resolve(cotangent);
    return sweep.add(logSoftmax->scores, g - exp(result) * g.sum(logSoftmax->axes),
                     maskAcross(cotangent, op, logSoftmax->axes));
  }

  mlir::OperandRange inputs = op.getInputs();
  Formula g = sweep.of(cotangent.value);
  if (op.getFn() == Fn::Select)
    return pullBackSelect(sweep, op, cotangent);
  if (op.getFn() == Fn::Mul && inputs[0] == inputs[1])
    return sweep.add(inputs[0], g * 2 * inputs[0], cotangent.mask);
  for (auto [number, input] : llvm::enumerate(inputs))
    if (sweep.isActive(input))
      TW_TRY(sweep.add(input, timesDerivative(sweep.graph, op, number, g), cotangent.mask));
  return Error::success();
}

Error pullBack(Sweep &sweep, ApplyOp op, Cotangent cotangent) {
  for (auto [number, input] : llvm::enumerate(op.getInputs())) {
    if (!sweep.isActive(input))
      continue;
    if (Value slope = TW_TRY(derivativeOf(sweep.graph, op, number)))
      TW_TRY(sweep.add(input, sweep.of(cotangent.value) * slope, cotangent.mask));
  }
  return Error::success();
}

//===------------------------------------------------------------------------------------------===//
// Reductions
//===------------------------------------------------------------------------------------------===//

/// The product of all other elements along `axes`, without a division that a zero would spoil.
static Formula productOfOthers(const Formula &x, ArrayRef<int64_t> axes) {
  auto before = [&](const Formula &factors) {
    return factors.then(&GraphBuilder::scan, Fn::Mul, axes.back(), /*isExclusive=*/true);
  };
  Formula inRow = before(x) * before(x.reversed(axes.back())).reversed(axes.back());
  if (axes.size() == 1)
    return inRow;
  return inRow * productOfOthers(x.reduce(Fn::Mul, axes.back()), axes.drop_back());
}

/// A partial product may overflow before it meets a zero, which leaves a NaN in place of 0.
static Formula throughProduct(Sweep &sweep, ReduceOp op, const Formula &g) {
  Formula x = sweep.of(op.getInput()).real();
  Formula others = productOfOthers(x, op.getAxes());
  Formula isZero = (x == 0).to(DType::I32);
  Formula hasZero = isZero.sum(op.getAxes()) > isZero;
  return (g.real() * select(hasZero & (others != others), 0, others)).to(dtypeOf(op));
}

/// Equal extremes share the gradient, except in a pool, where the first takes it.
static Formula throughExtreme(Sweep &sweep, ReduceOp op, const Formula &g) {
  Formula x = sweep.of(op.getInput());
  Formula isExtreme = (x == op.getResult()) | (x != x);
  if (!op.getInput().getDefiningOp<WindowOp>()) {
    Formula count = isExtreme.to(realTypeFor(dtypeOf(op))).sum(op.getAxes());
    return select(isExtreme, (g.real() / count).to(dtypeOf(op)), 0);
  }
  Shape taps(op.getType().getRank(), 1);
  Expr number = 0;
  for (int64_t axis : op.getAxes()) {
    taps[axis] = shapeOf(op.getInput())[axis];
    number = number * taps[axis] + Expr::index(axis);
  }
  Formula tap(sweep.graph, sweep.graph.iota(DType::I32, number, taps));
  return select(tap == select(isExtreme, tap, INT32_MAX).reduce(Fn::Min, op.getAxes()), g, 0);
}

Error pullBack(Sweep &sweep, ReduceOp op, const Formula &g) {
  Value input = op.getInput();
  if (op.getFn() == Fn::Add || op.getAxes().empty())
    return sweep.add(input, g.expand(shapeOf(input)));
  if (op.getFn() == Fn::Mul)
    return sweep.add(input, throughProduct(sweep, op, g));
  return sweep.add(input, throughExtreme(sweep, op, g));
}

//===------------------------------------------------------------------------------------------===//
// Matrix products
//===------------------------------------------------------------------------------------------===//

/// `lhs`, transposed, times `rhs`, summed to `shape`. The batch axes that are summed become part of
/// the product's depth, so nothing is stored for each of their positions.
static Formula contractRows(const Formula &lhs, const Formula &rhs, ArrayRef<Expr> batch,
                            ArrayRef<Expr> shape) {
  auto atFullRank = [&](ArrayRef<Expr> given) {
    return joined({Shape(batch.size() + 2 - given.size(), 1), given});
  };
  Shape target = atFullRank(shape);
  SmallVector<int64_t> kept;
  SmallVector<int64_t> summed;
  for (int64_t axis : llvm::seq(std::ssize(batch)))
    (target[axis] == batch[axis] ? kept : summed).push_back(axis);

  auto stacked = [&](const Formula &matrices) -> Formula {
    Shape whole = atFullRank(shapeOf(TW_TRY(matrices)));
    Expr depth = whole.end()[-2];
    for (int64_t axis : summed)
      depth *= whole[axis] = batch[axis];
    Shape result = llvm::map_to_vector<4>(kept, [&](int64_t axis) { return whole[axis]; });
    result.append({depth, whole.back()});
    SmallVector<int64_t> order = kept;
    order.append(summed);
    order.append({std::ssize(batch), std::ssize(batch) + 1});
    return matrices.expand(whole).transpose(order).reshape(result);
  };
  return stacked(lhs).swapAxes(-1, -2).times(stacked(rhs)).reshape(shape);
}

Error pullBack(Sweep &sweep, MatmulOp op, Cotangent cotangent) {
  if (TW_TRY(pullBackAttention(sweep, op, cotangent)))
    return Error::success();
  Value lhs = op.getLhs();
  Value rhs = op.getRhs();
  Formula g = sweep.resolve(cotangent);
  Value rows = maskAcross(cotangent, lhs, typeOf(lhs).getRank() - 1);
  ArrayRef<Expr> batch = op.getType().getShape().drop_back(2);
  if (sweep.isActive(lhs))
    TW_TRY(sweep.add(
        lhs, contractRows(g.swapAxes(-1, -2), sweep.of(rhs).swapAxes(-1, -2), batch, shapeOf(lhs)),
        rows));
  if (sweep.isActive(rhs))
    TW_TRY(sweep.add(rhs, contractRows(sweep.resolve({lhs, rows}), g, batch, shapeOf(rhs))));
  return Error::success();
}

} // namespace tw::gradient
