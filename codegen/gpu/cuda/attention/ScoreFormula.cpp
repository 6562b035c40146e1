#include "codegen/gpu/cuda/attention/ScoreFormula.h"

#include <cmath>

namespace tw::gpu {

/// Takes one step of the formula into `plain`, if it is one that a plain block can do without.
static bool absorb(mlir::OpOperand &use, ScoreFormula::Plain &plain) {
  auto map = dyn_cast<MapOp>(use.getOwner());
  if (!map || !isFloat(dtypeOf(map)))
    return false;
  Fn fn = map.getFn();
  unsigned position = use.getOperandNumber();
  if (fn == Fn::Cast)
    return true;
  if (fn == Fn::Select) {
    plain.conditions.emplace_back(map.getInputs()[0], position == 1);
    return true;
  }
  if (fn == Fn::Add || (fn == Fn::Sub && position == 0)) {
    plain.conditions.emplace_back(map.getInputs()[1 - position], 0);
    return true;
  }
  if (fn != Fn::Mul && (fn != Fn::Div || position != 0))
    return false;
  std::optional<double> scale = scaleOf(map.getInputs()[1 - position]);
  if (scale)
    plain.factor *= fn == Fn::Mul ? *scale : 1 / *scale;
  return scale && std::isnormal(static_cast<float>(plain.factor));
}

static std::optional<ScoreFormula::Plain> plainFormOf(Value product, Value score, double scale) {
  ScoreFormula::Plain plain{scale, {}};
  for (Value value = product; value != score; value = value.user_begin()->getResult(0))
    if (!value.hasOneUse() || !absorb(*value.use_begin(), plain))
      return std::nullopt;
  return plain;
}

/// Whether a load or a lookup behind `value`, and not behind `leaves`, varies with `index`.
static bool readsBy(const KernelStructure &structure, Value value, ArrayRef<Value> leaves,
                    unsigned index) {
  return llvm::any_of(structure.slice(value, leaves), [&](Operation *op) {
    return isa<LoadOp, LookupOp>(op) && structure.indicesOf(op->getResult(0)).contains(index);
  });
}

ScoreFormula::ScoreFormula(const KernelStructure &structure, const FlashAttention &attention)
    : product(attention.dotOfScores()), score(attention.formula()) {
  if (Value wide = behindRounding(score)) {
    rounding = dtypeOf(score.getDefiningOp()->getOperand(0));
    score = wide;
  }
  if (attention.factors.empty())
    plain = plainFormOf(product, score, attention.scale);
  readsByKey = readsBy(structure, score, product, attention.key);
  auto isByRow = [&](Value value) {
    return !(structure.indicesOf(value) & attention.rows).empty();
  };
  for (Operation *op : structure.slice(score, product)) {
    Value result = op->getResult(0);
    double number = isFloat(dtypeOf(result)) ? splatOf(result).value_or(0) : 0;
    hidesFinitely |= std::isfinite(number) && number <= hidingScore;
    for (Value operand : op->getOperands())
      if (isByRow(result) && isa<TensorType>(operand.getType()) && !isByRow(operand) &&
          llvm::is_contained({DType::Bool, DType::F32}, dtypeOf(operand)) &&
          readsBy(structure, operand, product, attention.key))
        ofKeys.push_back(operand);
  }
  SmallVector<Value, 1> known = ofKeys;
  known.push_back(product);
  readsByScore = readsBy(structure, score, known, attention.key);
}

} // namespace tw::gpu
