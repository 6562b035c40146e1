// Corrects a mean that is subtracted from its own elements, so that equal values centre to zero. A
// rounded sum over its count is a few ULP off, and a norm would blow that up to about 1.
//
//   %m = mean(%x)                      %d = %x - mean(%x)
//   %c = %x - %m               =>      %m = mean(%x) + mean(%d)
//   %s = sum(%c * %c)                  %c = %x - %m
//                                      %s = sum(%d * %d) - what the correction removes from it
//
// The squares come from the same sweep as the correction, so a norm takes no more sweeps than
// before.

#include "ir/analysis/Means.h"
#include "ir/dialect/Loops.h"
#include "passes/pipeline/Passes.h"

#include <limits>

namespace tw {

#define GEN_PASS_DEF_REFINEMEANS
#include "passes/pipeline/Passes.h.inc"

namespace {

/// Exporters cast a tensor once for each of its users.
bool isSameTensor(Value lhs, Value rhs) {
  MapOp first = definedByMap(lhs, Fn::Cast);
  MapOp second = definedByMap(rhs, Fn::Cast);
  return lhs == rhs || (first && second && lhs.getType() == rhs.getType() &&
                        first.getInputs() == second.getInputs());
}

/// True if `mean` is added to, subtracted from or compared with a tensor that it is broadcast over,
/// perhaps by way of views, factors and further means.
bool meetsElements(MapOp mean) {
  constexpr size_t mostSteps = 16;
  llvm::SmallSetVector<Value, mostSteps> carriers;
  carriers.insert(mean);
  for (size_t next = 0; next < std::min(carriers.size(), mostSteps); ++next)
    for (Operation *user : carriers[next].getUsers()) {
      auto map = dyn_cast<MapOp>(user);
      auto sum = dyn_cast<ReduceOp>(user);
      if (map && (map.getFn() == Fn::Add || map.getFn() == Fn::Sub || isComparison(map.getFn()))) {
        if (exactDiv(map.getType().getNumElements(), mean.getType().getNumElements()).value_or(1) !=
            1)
          return true;
      } else if (isa<ViewOp>(user) || (sum && sum.getFn() == Fn::Add) ||
                 (map && llvm::is_contained({Fn::Neg, Fn::Cast, Fn::Mul, Fn::Div}, map.getFn()))) {
        carriers.insert(user->getResult(0));
      }
    }
  return false;
}

/// The maps that subtract `mean` from the elements of its own rows, or those from it.
SmallVector<MapOp> differencesFrom(MapOp mean, ReduceOp sum) {
  SmallVector<MapOp> differences;
  SmallVector<Value> pending{mean};
  while (!pending.empty()) {
    Value value = pending.pop_back_val();
    Shape aligned(std::max<int64_t>(sum.getType().getRank() - typeOf(value).getRank(), 0), 1);
    llvm::append_range(aligned, shapeOf(value));
    bool linesUp = llvm::equal(aligned, shapeOf(sum));
    bool isStretched = static_cast<bool>(value.getDefiningOp<BroadcastOp>());
    for (mlir::OpOperand &use : value.getUses()) {
      Operation *user = use.getOwner();
      auto map = dyn_cast<MapOp>(user);
      if ((isa<ReshapeOp>(user) && !isStretched) || (isa<BroadcastOp>(user) && linesUp))
        pending.push_back(user->getResult(0));
      else if (map && map.getFn() == Fn::Sub && (linesUp || isStretched) &&
               map.getType() == sum.getInput().getType() &&
               isSameTensor(map.getInputs()[1 - use.getOperandNumber()], sum.getInput()))
        differences.push_back(map);
    }
  }
  return differences;
}

/// True of differences that are summed themselves, as they are once this pass has run.
bool areResiduals(MapOp difference, ReduceOp sum) {
  return llvm::any_of(difference->getUsers(), [&](Operation *user) {
    auto again = dyn_cast<ReduceOp>(user);
    return again && again.getFn() == Fn::Add && again.getAxes() == sum.getAxes();
  });
}

/// The sums of the squares of `centered` along `axes`.
SmallVector<ReduceOp> sumsOfSquares(Value centered, ArrayRef<int64_t> axes) {
  SmallVector<ReduceOp> sums;
  for (mlir::OpOperand &use : centered.getUses()) {
    auto map = dyn_cast<MapOp>(use.getOwner());
    if (!map || use.getOperandNumber() != 0 || map.getType() != centered.getType())
      continue;
    Value second = map.getInputs().back();
    if ((map.getFn() == Fn::Mul && second == centered) ||
        (map.getFn() == Fn::Pow && splatOf(second) == 2))
      for (Operation *user : map->getUsers())
        if (auto sum = dyn_cast<ReduceOp>(user);
            sum && sum.getFn() == Fn::Add && sum.getAxes() == axes)
          sums.push_back(sum);
  }
  return sums;
}

/// Sums, each with what is to take its place.
using Replacements = SmallVector<std::pair<Value, Value>>;

class Refiner {
public:
  Refiner(MapOp mean, ReduceOp sum) : mean(mean), sum(sum), builder(mean->getNextNode()) {}

  void refine(ArrayRef<MapOp> differences, Replacements &replacements) {
    auto uses = llvm::to_vector(llvm::make_pointer_range(mean->getUses()));
    Value rough = reshaped(mean, sum.getType());
    Value residuals = map(Fn::Sub, {sum.getInput(), rough});
    Value excess = total(residuals);
    // An infinity among the elements leaves the mean as it is.
    Value correction = map(Fn::Mul, {excess, reciprocalOfCount()});
    Value zeroOrNan = map(Fn::Sub, {correction, correction});
    Value isFinite = MapOp::create(builder, mean.getLoc(), sum.getType().withDtype(DType::Bool),
                                   Fn::Eq, mlir::ValueRange{zeroOrNan, zeroOrNan});
    Value refined = map(Fn::Add, {rough, map(Fn::Select, {isFinite, correction, scalar(0)})});
    Value replacement = reshaped(refined, mean.getType());
    for (mlir::OpOperand *use : uses)
      use->set(replacement);

    // Around the corrected mean the squares add up to less, by the excess times the correction. For
    // equal values the two must cancel, however their sums have rounded or overflowed.
    constexpr double slack = 1 + 0x1p-19;
    Value removed = map(Fn::Mul, {map(Fn::Mul, {excess, scalar(slack)}), correction});
    removed = map(Fn::Min, {removed, scalar(largestNumber())});
    Value squares = total(map(Fn::Mul, {residuals, residuals}));
    squares = map(Fn::Max, {map(Fn::Sub, {squares, removed}), scalar(0)});
    for (MapOp difference : differences)
      for (ReduceOp old : sumsOfSquares(difference, sum.getAxes()))
        replacements.emplace_back(old, squares);
  }

private:
  /// The result has the type of the first number among `operands`.
  Value map(Fn fn, ArrayRef<Value> operands) {
    return MapOp::create(builder, mean.getLoc(), operands[fn == Fn::Select ? 1 : 0].getType(), fn,
                         operands);
  }

  Value reciprocalOfCount() {
    TensorType type = sum.getType().withShape({});
    Value count =
        IotaOp::create(builder, mean.getLoc(), type.withDtype(DType::I64), reducedCount(sum));
    return map(Fn::Div, {scalar(1), MapOp::create(builder, mean.getLoc(), type, Fn::Cast, count)});
  }

  Value total(Value elements) {
    return ReduceOp::create(builder, mean.getLoc(), sum.getType(), Fn::Add, elements,
                            sum.getAxes());
  }

  Value scalar(double number) {
    return createSplat(builder, mean.getLoc(), sum.getType().withShape({}), number);
  }

  double largestNumber() {
    return dtypeOf(mean) == DType::F64 ? std::numeric_limits<double>::max()
                                       : std::numeric_limits<float>::max();
  }

  Value reshaped(Value value, TensorType type) {
    return value.getType() == type ? value : ReshapeOp::create(builder, mean.getLoc(), type, value);
  }

  MapOp mean;
  ReduceOp sum;
  OpBuilder builder;
};

struct RefineMeans : impl::RefineMeansBase<RefineMeans> {
  void runOnOperation() override {
    SmallVector<std::tuple<MapOp, ReduceOp, SmallVector<MapOp>>, 0> means;
    for (mlir::Block *body : bodiesOf(getOperation()))
      for (MapOp map : body->getOps<MapOp>()) {
        ReduceOp sum = sumBehindMean(map);
        if (!sum || isHalf(dtypeOf(map)) || !meetsElements(map))
          continue;
        SmallVector<MapOp> differences = differencesFrom(map, sum);
        if (llvm::none_of(differences, [&](MapOp each) { return areResiduals(each, sum); }))
          means.emplace_back(map, sum, differences);
      }
    // A sum of squares may be behind another of the means, so it stays until all are done.
    Replacements replacements;
    for (auto &[mean, sum, differences] : means)
      Refiner(mean, sum).refine(differences, replacements);
    for (auto [old, better] : replacements)
      old.replaceAllUsesWith(better);
    if (!means.empty())
      removeDeadCode(getOperation());
  }
};

} // namespace
} // namespace tw
