// Shortens the arithmetic between one quantised tensor and the next. A bias joins the integer sums,
// and the division by the next scale joins the scales before it.
//
//   %1 = cast %sums * %scale + %bias       %1 = cast(%sums + %steps) * (%scale / %next)
//   %2 = cast(round(%1 / %next))      =>   %2 = cast(round(%1))
//
// Both forms round a few times, so a value within a few ULP of a tie may land on either side of it.
// The division stays where a program may count on its ties: after floats that do not come from
// integers, after a single scaled integer, and by a round number such as 10 or 255.

#include "ir/analysis/Quantizer.h"
#include "ir/dialect/Loops.h"
#include "passes/pipeline/Passes.h"
#include "passes/simplify/Rewriter.h"

#include <cfloat>
#include <cmath>

namespace tw {

#define GEN_PASS_DEF_FOLDREQUANTIZATION
#include "passes/pipeline/Passes.h.inc"

namespace {

/// Nothing overflows in a product or a quotient of an i32 and two such numbers.
constexpr double largestFactor = 0x1p48;

bool allNumbers(Value value, llvm::function_ref<bool(double)> test) {
  auto numbers = isConstantView(value) ? numbersOf(value) : std::nullopt;
  return numbers && llvm::all_of(*numbers, test);
}

bool isModerate(Value value) {
  return allNumbers(value, [](double number) { return std::abs(number) <= largestFactor; });
}

bool isModerateDivisor(Value value) {
  return allNumbers(
      value, [](double number) { return number >= 1 / largestFactor && number <= largestFactor; });
}

/// The integer that `value` is cast from, or null.
Value integerBehind(Value value) {
  MapOp cast = definedByMap(value, Fn::Cast);
  return cast && isInteger(dtypeOf(cast.getInputs().front())) ? cast.getInputs().front() : nullptr;
}

/// The operands of `value`, if it is `fn` of something and a constant.
std::optional<std::pair<Value, Value>> withConstant(Value value, Fn fn) {
  if (MapOp map = definedByMap(value, fn))
    for (unsigned side : {1, 0})
      if (isConstantView(map.getInputs()[side]))
        return std::pair(map.getInputs()[1 - side], map.getInputs()[side]);
  return std::nullopt;
}

double largestIn(Value constant) {
  double largest = 0;
  for (double number : numbersOf(constant).value_or(std::vector<double>{INFINITY}))
    largest = std::max(largest, std::abs(number));
  return largest;
}

/// A bound on the magnitude of `sums`, if they are a product of bytes plus constants.
double boundOf(Value sums) {
  if (auto shifted = withConstant(sums, Fn::Add))
    return boundOf(shifted->first) + largestIn(shifted->second);
  Operation *op = sums.getDefiningOp();
  if (!llvm::isa_and_present<MatmulOp, ConvOp>(op) || dtypeOf(op->getOperand(1)) != DType::I8 ||
      dtypeOf(sums) != DType::I32)
    return INFINITY;
  ArrayRef<Expr> rhs = shapeOf(op->getOperand(1));
  Expr depth = isa<ConvOp>(op) ? product(rhs.drop_back()) : rhs.end()[-2];
  return static_cast<double>(depth.asConstant().value_or(INT32_MAX)) * UINT8_MAX * -INT8_MIN;
}

/// `cast(sums) * scale + bias`, where the bias is a whole number of scales, as quantisers make it.
Value addBiasToSums(MapOp op) {
  auto biased = withConstant(op, Fn::Add);
  if (!biased || !biased->first.hasOneUse())
    return nullptr;
  auto scaled = withConstant(biased->first, Fn::Mul);
  if (!scaled || !scaled->first.hasOneUse())
    return nullptr;
  Value sums = integerBehind(scaled->first);
  if (!sums || dtypeOf(op) != DType::F32 || shapeOf(sums) != shapeOf(op) ||
      std::isinf(boundOf(sums)))
    return nullptr;
  Rewriter rewriter(op);
  Value ratio = rewriter.map(Fn::Div, {rewriter.convert(biased->second, DType::F64),
                                       rewriter.convert(scaled->second, DType::F64)});
  double room = INT32_MAX - boundOf(sums);
  auto isWhole = [&](double steps) {
    return std::abs(steps) < room &&
           std::abs(steps - std::round(steps)) <= 2 * FLT_EPSILON * std::abs(steps);
  };
  if (auto numbers = numbersOf(ratio); !numbers || !llvm::all_of(*numbers, isWhole))
    return nullptr;
  Value steps = rewriter.convert(rewriter.map(Fn::Round, ratio), DType::I32);
  if (auto shifted = withConstant(sums, Fn::Add)) {
    sums = shifted->first;
    steps = rewriter.map(Fn::Add, {steps, shifted->second});
  }
  Value real = rewriter.convert(rewriter.map(Fn::Add, {sums, steps}), DType::F32);
  return rewriter.map(Fn::Mul, {real, scaled->second});
}

/// `(sums + first) + second` in integers.
Value joinOffsets(MapOp op) {
  auto outer = isInteger(dtypeOf(op)) ? withConstant(op, Fn::Add) : std::nullopt;
  auto inner =
      outer && outer->first.hasOneUse() ? withConstant(outer->first, Fn::Add) : std::nullopt;
  if (!inner || shapeOf(inner->first) != shapeOf(op) || std::isinf(boundOf(inner->first)))
    return nullptr;
  Rewriter rewriter(op);
  return rewriter.map(Fn::Add,
                      {inner->first, rewriter.map(Fn::Add, {inner->second, outer->second})});
}

/// True of a product's integer sums, with whatever is added to them.
bool isSumOfProducts(Value sums) {
  for (int steps = 0; steps < 4 && sums.getDefiningOp<MapOp>(); ++steps)
    sums = sums.getDefiningOp()->getOperand(0);
  return llvm::isa_and_present<MatmulOp, ConvOp, ReduceOp>(stripReshapes(sums).getDefiningOp());
}

/// True of a number with at most half of the digits of an f32. A measured scale has them all.
bool isRound(double number) {
  int exponent = 0;
  double digits = std::ldexp(std::frexp(number, &exponent), FLT_MANT_DIG / 2);
  return digits == std::trunc(digits);
}

/// Divides a formula of scaled integers by changing its constants.
class Divider {
public:
  Divider(Operation *before, Value divisor) : rewriter(before), divisor(divisor) {}

  /// Null unless the formula is such, in which case its values are finite.
  Value divided(Value value) {
    if (isModerate(value))
      return rewriter.map(Fn::Div, {value, divisor});
    if (auto scaled = withConstant(value, Fn::Mul); scaled && integerBehind(scaled->first)) {
      Value integers = integerBehind(scaled->first);
      if (sizeOf(dtypeOf(integers)) > sizeOf(DType::I32) || !isModerate(scaled->second))
        return nullptr;
      terms += isSumOfProducts(integers) ? 2 : 1;
      return rewriter.cloneWith(value.getDefiningOp(), {scaled->first, divided(scaled->second)});
    }
    Operation *op = value.getDefiningOp();
    if (!op || (!value.hasOneUse() && !isa<ViewOp>(op)) || --opsLeft < 0)
      return nullptr;
    terms += isa<ReduceOp>(op) ? 1 : 0;
    SmallVector<Value> operands(op->getOperands());
    for (Value &operand : llvm::MutableArrayRef(operands).take_front(scaledOperands(op))) {
      operand = divided(operand);
      if (!operand)
        return nullptr;
    }
    return scaledOperands(op) > 0 ? rewriter.cloneWith(op, operands) : nullptr;
  }

  /// True if what was divided is a sum of several integers.
  bool hasSum() const { return terms > 1; }

private:
  /// How many of its first operands must be divided, for the result of `op` to be.
  static size_t scaledOperands(Operation *op) {
    if (auto reduce = dyn_cast<ReduceOp>(op))
      return reduce.getFn() == Fn::Add ? 1 : 0;
    auto map = dyn_cast<MapOp>(op);
    if (!map)
      return isa<ViewOp>(op) ? 1 : 0;
    if (llvm::is_contained({Fn::Add, Fn::Sub, Fn::Min, Fn::Max}, map.getFn()))
      return 2;
    return map.getFn() == Fn::Div && isModerateDivisor(map.getInputs().back()) ? 1 : 0;
  }

  Rewriter rewriter;
  Value divisor;
  /// A bias, a residual, a clip and a pool fit.
  int opsLeft = 16;
  int terms = 0;
};

/// The only user of `value`, if that is a map of `fn`.
MapOp usedByMap(Value value, Fn fn) {
  return value && value.hasOneUse() && value.user_begin()->getNumResults() == 1
             ? definedByMap(value.user_begin()->getResult(0), fn)
             : nullptr;
}

void foldDivision(MapOp op) {
  std::optional<Quantizer> quantizer = Quantizer::match(op);
  if (!quantizer)
    return;
  MapOp quotient = definedByMap(quantizer->steps, Fn::Div);
  Value divisor = quotient ? quotient.getInputs().back() : nullptr;
  std::optional<double> scale = divisor ? splatOf(divisor) : std::nullopt;
  if (!scale || isRound(*scale) || !isModerateDivisor(divisor) ||
      (quantizer->zero && !isModerate(quantizer->zero)))
    return;
  Rewriter rewriter(op);
  Divider divider(op, rewriter.splat(*scale, DType::F32));
  Value steps = divider.divided(quotient.getInputs().front());
  if (!steps || !divider.hasSum() || steps.getType() != quotient.getType())
    return;
  Value zero = quantizer->zero ? quantizer->zero : rewriter.splat(0, DType::F32);
  // No step is NaN, so a change of sign that follows is no more than another zero point.
  MapOp last = op;
  MapOp flip = isByte(dtypeOf(op)) ? usedByMap(op, Fn::Xor) : nullptr;
  double flipped = flip ? splatOf(flip.getInputs().back()).value_or(0) : 0;
  if (MapOp twin = usedByMap(flip ? flip.getResult() : Value(), Fn::Cast);
      twin && twin.getType() != op.getType() && shapeOf(twin) == shapeOf(op) &&
      isByte(dtypeOf(twin)) && std::abs(flipped) == -INT8_MIN) {
    last = twin;
    zero = rewriter.map(Fn::Sub, {zero, rewriter.splat(flipped, DType::F32)});
  }
  last.replaceAllUsesWith(rewriter.convert(
      rewriter.map(Fn::Add, {rewriter.map(Fn::Round, steps), zero}), dtypeOf(last)));
}

struct FoldRequantization : impl::FoldRequantizationBase<FoldRequantization> {
  void forEachMap(llvm::function_ref<void(MapOp)> visit) {
    for (mlir::Block *body : bodiesOf(getOperation()))
      for (MapOp op : llvm::to_vector(body->getOps<MapOp>()))
        visit(op);
    removeDeadCode(getOperation());
  }

  void runOnOperation() override {
    forEachMap([](MapOp op) {
      if (Value shorter = isInteger(dtypeOf(op)) ? joinOffsets(op) : addBiasToSums(op))
        op.replaceAllUsesWith(shorter);
    });
    forEachMap(foldDivision);
  }
};

} // namespace
} // namespace tw
