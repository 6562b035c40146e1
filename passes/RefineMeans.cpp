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

#include "ir/Loops.h"
#include "ir/Means.h"
#include "passes/Passes.h"

#include <limits>

namespace tw {

#define GEN_PASS_DEF_REFINEMEANS
#include "passes/Passes.h.inc"

namespace {

/// Exporters cast a tensor once for each of its users.
bool isSameTensor(Value lhs, Value rhs) {
  MapOp first = definedByMap(lhs, Fn::Cast);
  MapOp second = definedByMap(rhs, Fn::Cast);
  return lhs == rhs || (first && second && lhs.getType() == rhs.getType() &&
                        first.getInputs() == second.getInputs());
}

/// True of differences whose own mean is taken, as in a graph that has been through this pass.
bool areResiduals(MapOp difference, ArrayRef<int64_t> axes) {
  return llvm::any_of(difference->getUsers(), [&](Operation *user) {
    auto sum = dyn_cast<ReduceOp>(user);
    return sum && sum.getFn() == Fn::Add && sum.getAxes() == axes;
  });
}

/// The division that gives the mean of each row of `difference`'s first operand, if that is what it
/// subtracts.
MapOp subtractedMean(MapOp difference) {
  if (difference.getFn() != Fn::Sub || isHalf(dtypeOf(difference)))
    return nullptr;
  Value subtrahend = difference.getInputs()[1];
  if (auto broadcast = subtrahend.getDefiningOp<BroadcastOp>())
    subtrahend = broadcast.getInput();
  auto mean = stripReshapes(subtrahend).getDefiningOp<MapOp>();
  ReduceOp sum = mean ? sumBehindMean(mean) : nullptr;
  if (!sum || !isSameTensor(sum.getInput(), difference.getInputs()[0]) ||
      difference.getType() != sum.getInput().getType() ||
      typeOf(mean.getInputs()[1]).getNumElements() != 1 || areResiduals(difference, sum.getAxes()))
    return nullptr;
  Shape aligned(sum.getType().getRank() - typeOf(subtrahend).getRank(), 1);
  llvm::append_range(aligned, shapeOf(subtrahend));
  return llvm::equal(aligned, shapeOf(sum)) ? mean : nullptr;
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

class Refiner {
public:
  explicit Refiner(MapOp mean)
      : mean(mean), sum(sumBehindMean(mean)), builder(mean->getNextNode()) {}

  void refine(ArrayRef<MapOp> differences) {
    auto uses = llvm::to_vector(llvm::make_pointer_range(mean->getUses()));
    Value rough = reshaped(mean, sum.getType());
    Value count = reshaped(mean.getInputs()[1], sum.getType().withShape({}));
    Value residuals = map(Fn::Sub, {sum.getInput(), rough});
    Value excess = total(residuals);
    // An infinity among the elements leaves the mean as it is.
    Value correction = map(Fn::Mul, {excess, map(Fn::Div, {scalar(1), count})});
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
        old.replaceAllUsesWith(squares);
  }

private:
  /// The result has the type of the first number among `operands`.
  Value map(Fn fn, ArrayRef<Value> operands) {
    return MapOp::create(builder, mean.getLoc(), operands[fn == Fn::Select ? 1 : 0].getType(), fn,
                         operands);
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
    llvm::MapVector<MapOp, SmallVector<MapOp, 1>> differences;
    for (mlir::Block *body : bodiesOf(getOperation()))
      for (MapOp map : body->getOps<MapOp>())
        if (MapOp mean = subtractedMean(map))
          differences[mean].push_back(map);
    for (auto &[mean, ofMean] : differences)
      Refiner(mean).refine(ofMean);
    if (!differences.empty())
      removeDeadCode(getOperation());
  }
};

} // namespace
} // namespace tw
