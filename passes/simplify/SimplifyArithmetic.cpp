// Drops maps and reductions that change nothing, and replaces slow maps by fast ones.
//
//   %2 = tw.map pow %x, %two            =>    %2 = tw.map mul %x, %x
//   %3 = tw.map div %x, %four           =>    %3 = tw.map mul %x, %quarter
//
// NaN, infinity and the sign of zero are kept. A division becomes a multiplication only where the
// reciprocal is exact, so every quotient stays correctly rounded.
//
// A softmax that multiplies by a reciprocal, or divides only behind a product, gets its usual form,
// which is the one that fusion finds attention by.

#include "ir/dialect/Loops.h"
#include "passes/pipeline/Passes.h"
#include "passes/simplify/Rewriter.h"

#include <cmath>
#include <limits>

namespace tw {

#define GEN_PASS_DEF_SIMPLIFYARITHMETIC
#include "passes/pipeline/Passes.h.inc"

namespace {

class Simplifier {
public:
  explicit Simplifier(MapOp op) : op(op), builder(op), inputs(op.getInputs()) {}

  /// What to use in the op's place. It may be smaller, and broadcast to the op's shape.
  Value simplify(bool isExact) {
    bool real = isFloat(dtypeOf(op));
    switch (op.getFn()) {
    case Fn::Cast:
      return dtypeOf(inputs[0]) == dtypeOf(op) ? inputs[0] : nullptr;
    case Fn::Add:
      return real ? nullptr : besideSplat(0); // -0.0 + 0.0 is 0.0.
    case Fn::Sub:
      return lessNarrowZeroPoints();
    case Fn::Mul:
      if (Value normalized = timesReciprocalOfTotal())
        return normalized;
      return besideSplat(1);
    case Fn::And:
      return dtypeOf(op) == DType::Bool ? besideSplat(1) : nullptr;
    case Fn::Or:
      return besideSplat(0);
    case Fn::Select:
      if (std::optional<double> condition = splatOf(inputs[0]))
        return inputs[*condition != 0 ? 1 : 2];
      return nullptr;
    case Fn::Pow:
      return smallPower(isExact);
    case Fn::Div:
      if (splatOf(inputs[1]) == 1)
        return inputs[0];
      if (Value normalized = productOverTotal(inputs[0], totalIn(inputs[1], inputs[1])))
        return normalized;
      return real ? timesReciprocal() : nullptr;
    default:
      return nullptr;
    }
  }

private:
  Value map(Fn fn, TensorType type, ArrayRef<Value> operands) {
    return MapOp::create(builder, op.getLoc(), type, fn, operands);
  }

  Value scalar(double value) {
    return createSplat(builder, op.getLoc(), op.getType().withShape({}), value);
  }

  Value besideSplat(double identity) const {
    for (unsigned side : {0, 1})
      if (splatOf(inputs[side]) == identity)
        return inputs[1 - side];
    return nullptr;
  }

  /// The op behind `divisor`, if that is the `sum exp(x - y)` of each row, and `operand` lines it
  /// up with the rows.
  static ReduceOp totalIn(Value divisor, Value operand) {
    auto total = stripReshapes(divisor).getDefiningOp<ReduceOp>();
    MapOp weights = total ? definedByMap(total.getInput(), Fn::Exp) : nullptr;
    bool matches = weights && weights.getResult().hasNUses(2) && total.getFn() == Fn::Add &&
                   definedByMap(weights.getInputs()[0], Fn::Sub) &&
                   total.getAxes() == ArrayRef<int64_t>(total.getType().getRank() - 1) &&
                   total.getType() == operand.getType();
    return matches ? total : nullptr;
  }

  Value overTotal(ReduceOp total) {
    return map(Fn::Div, total.getInput().getType(), {total.getInput(), total});
  }

  /// `(weights @ values) / total` as `(weights / total) @ values`.
  Value productOverTotal(Value numerator, ReduceOp total) {
    auto product = numerator.getDefiningOp<MatmulOp>();
    if (!total || !product || !product->hasOneUse() || product.getLhs() != total.getInput())
      return nullptr;
    return MatmulOp::create(builder, builder.getFusedLoc({product.getLoc(), op.getLoc()}),
                            product.getType(), overTotal(total), product.getRhs());
  }

  Value timesReciprocalOfTotal() {
    for (unsigned side : {0, 1}) {
      MapOp reciprocal = definedByMap(stripReshapes(inputs[side]), Fn::Div);
      if (!reciprocal || splatOf(reciprocal.getInputs()[0]) != 1)
        continue;
      ReduceOp total = totalIn(reciprocal.getInputs()[1], inputs[side]);
      Value other = inputs[1 - side];
      if (total)
        return other == total.getInput() ? overTotal(total) : productOverTotal(other, total);
    }
    return nullptr;
  }

  /// A few zero points are folded into i32. As bytes again, they show a generator their range.
  Value lessNarrowZeroPoints() {
    MapOp widened = definedByMap(inputs[0], Fn::Cast);
    DType byte = dtypeOf(widened ? widened.getInputs().front() : inputs[0]);
    if (!isByte(byte) || dtypeOf(op) != DType::I32 || !isConstantFormula(inputs[0]) ||
        !isConstantView(inputs[1]) || splatOf(inputs[1]))
      return nullptr;
    Value narrow = map(Fn::Cast, typeOf(inputs[1]).withDtype(byte), inputs[1]);
    std::optional<Tensor> bytes = computeConstant(narrow);
    if (!bytes || numbersOf(narrow) != numbersOf(inputs[1]))
      return nullptr;
    Value zeros = map(Fn::Cast, typeOf(inputs[1]), createConstant(builder, op.getLoc(), *bytes));
    return map(Fn::Sub, op.getType(), {inputs[0], zeros});
  }

  /// Unlike a square root, a power of -0 is 0, and one of minus infinity is infinity.
  Value rootAsPower() {
    constexpr double infinite = std::numeric_limits<double>::infinity();
    TensorType type = typeOf(inputs[0]);
    Value isLowest = map(Fn::Eq, type.withDtype(DType::Bool), {inputs[0], scalar(-infinite)});
    Value root = map(Fn::Abs, type, map(Fn::Sqrt, type, inputs[0]));
    return map(Fn::Select, type, {isLowest, scalar(infinite), root});
  }

  Value smallPower(bool isExact) {
    Value base = inputs[0];
    std::optional<double> exponent = splatOf(inputs[1]);
    if (isFloat(dtypeOf(op)) && exponent == -1)
      return map(Fn::Div, typeOf(base), {scalar(1), base});
    if (isFloat(dtypeOf(op)) && exponent == 0.5)
      return rootAsPower();
    if (isFloat(dtypeOf(op)) && exponent == -0.5 && !isHalf(dtypeOf(op)))
      return map(Fn::Div, typeOf(base), {scalar(1), rootAsPower()});
    if (isFloat(dtypeOf(op)) && !isHalf(dtypeOf(op))) {
      if (exponent == 1.5)
        return map(Fn::Mul, typeOf(base), {map(Fn::Abs, typeOf(base), {base}), rootAsPower()});
      if (exponent == 4 || exponent == -2) {
        Value root = exponent == 4 ? map(Fn::Mul, typeOf(base), {base, base})
                                   : map(Fn::Div, typeOf(base), {scalar(1), base});
        return map(Fn::Mul, typeOf(base), {root, root});
      }
    }
    if (exponent != 1 && exponent != 2 && exponent != 3)
      return nullptr;
    // On the way to a decision each 16-bit value is rounded, and a cube must be rounded only once.
    if (exponent == 3 && isExact && isHalf(dtypeOf(op)))
      return nullptr;
    Value result = base;
    for (int factors = 1; factors < exponent; ++factors)
      result = map(Fn::Mul, typeOf(base), {result, base});
    return result;
  }

  Value timesReciprocal() {
    std::optional<double> divisor = splatOf(inputs[1]);
    int exponent = 0;
    if (!divisor || std::abs(std::frexp(*divisor, &exponent)) != 0.5 ||
        !std::isnormal(static_cast<float>(1 / *divisor)) ||
        (isHalf(dtypeOf(op)) && std::abs(exponent) >= Float16::exponentBias))
      return nullptr;
    return map(Fn::Mul, op.getType(), {inputs[0], scalar(1 / *divisor)});
  }

  MapOp op;
  OpBuilder builder;
  SmallVector<Value, 3> inputs;
};

struct SimplifyArithmetic : impl::SimplifyArithmeticBase<SimplifyArithmetic> {
  void runOnOperation() override {
    for (mlir::Block *body : bodiesOf(getOperation())) {
      llvm::DenseSet<Value> exact = findExactValues(*body);
      for (Operation &op : llvm::make_early_inc_range(*body)) {
        Value simpler;
        if (auto map = dyn_cast<MapOp>(op))
          simpler = Simplifier(map).simplify(exact.contains(map));
        else if (auto reduce = dyn_cast<ReduceOp>(op);
                 reduce && reduce.getType() == reduce.getInput().getType())
          simpler = reduce.getInput();
        if (!simpler)
          continue;
        OpBuilder builder(&op);
        if (mlir::Type type = op.getResult(0).getType(); simpler.getType() != type)
          simpler = BroadcastOp::create(builder, op.getLoc(), type, simpler);
        op.getResult(0).replaceAllUsesWith(simpler);
        op.erase();
      }
    }
  }
};

} // namespace
} // namespace tw
