#include "passes/fusion/GuardViews.h"

#include "ir/dialect/Loops.h"

#include <map>

namespace tw::fusion {
namespace {

/// Sizes that the guards keep from being negative.
class Slacks {
public:
  void add(const Expr &slack) {
    int64_t offset = slack.constantTerm();
    int64_t &least = leastOffsets.try_emplace(slack - offset, offset).first->second;
    least = std::min(least, offset);
  }

  /// False means "unknown".
  bool imply(const Expr &slack) const {
    // A model has a few forms. With more, a miss costs only a guard that was not needed.
    constexpr size_t mostCompared = 32;
    auto isAtMost = [&](const auto &known) {
      return provablyAtMost(known.first + known.second, slack);
    };
    auto alike = leastOffsets.find(slack - slack.constantTerm());
    return slack.isNonNegative() || (alike != leastOffsets.end() && isAtMost(*alike)) ||
           std::any_of(leastOffsets.begin(),
                       std::ranges::next(leastOffsets.begin(), mostCompared, leastOffsets.end()),
                       isAtMost);
  }

private:
  /// Of those that differ only by a constant, the smallest says all.
  std::map<Expr, int64_t, Expr::Less> leastOffsets;
};

/// Guards the views of `body` and of the bodies inside it. `slacks` hold whenever it runs.
void guardBody(mlir::Block &body, Slacks &slacks) {
  for (auto guard : body.getOps<GuardOp>()) {
    slacks.add(guard.getRhs() - guard.getLhs());
    if (guard.getRelation() == Relation::Eq)
      slacks.add(guard.getLhs() - guard.getRhs());
  }
  for (auto loop : body.getOps<LoopOp>())
    guardBody(loop.getBody(), slacks);
  // A counted loop has no guards of its own.
  Operation *owner = body.getParentOp();
  OpBuilder builder(isa<LoopOp>(owner) ? &owner->getBlock()->back() : &body.back());
  auto require = [&](Operation *op, const Expr &lhs, const Expr &rhs, const Expr &unlessZero) {
    Expr scale = min(unlessZero * timesRun(op), 1);
    if (slacks.imply(rhs - lhs) || slacks.imply((rhs - lhs) * scale) ||
        provablyAtMost(unlessZero * timesRun(op) - 1, rhs - lhs))
      return;
    slacks.add((rhs - lhs) * scale);
    GuardOp::create(builder, op->getLoc(), lhs * scale, Relation::Le, rhs * scale);
  };
  for (auto reshape : body.getOps<ReshapeOp>())
    require(reshape, reshape.getType().getNumElements(),
            typeOf(reshape.getInput()).getNumElements(), 1);
  for (auto slice : body.getOps<SliceOp>())
    for (auto [limit, start, step, size] :
         llvm::zip_equal(shapeOf(slice.getInput()), slice.getStarts(), slice.getSteps(),
                         slice.getType().getShape())) {
      for (const Expr &first : extremesOf(start, slice)) {
        Expr last = first + (size - 1) * step;
        require(slice, 0, step > 0 ? first : last, size);
        require(slice, (step > 0 ? last : first) + 1, limit, size);
      }
    }
  for (auto scatter : body.getOps<ScatterOp>())
    for (auto [place, axis, limit] : llvm::enumerate(scatter.getAxes(), shapeOf(scatter)))
      if (bool isRun = scatter.getAlong() == place; isRun || axis != GatherOp::indexed)
        require(scatter, shapeOf(scatter.getUpdates())[isRun ? place : axis], limit, 1);
  for (auto sort : body.getOps<SortOp>())
    require(sort, shapeOf(sort)[sort.getAxis()], shapeOf(sort.getInput())[sort.getAxis()], 1);
  for (auto pad : body.getOps<PadOp>())
    for (auto [before, size, limit] :
         llvm::zip_equal(pad.getBefore(), shapeOf(pad.getInput()), pad.getType().getShape())) {
      require(pad, 0, before, 1);
      require(pad, before + size, limit, 1);
    }
  auto requireWindows = [&](auto op, ArrayRef<int64_t> axes, ArrayRef<Expr> allTaps) {
    for (auto [axis, taps, stride, dilation] :
         llvm::zip_equal(axes, allTaps, op.getStrides(), op.getDilations())) {
      Expr windows = op.getType().getShape()[axis];
      require(op, (windows - 1) * stride + (taps - 1) * dilation + 1, shapeOf(op.getInput())[axis],
              windows * taps);
    }
  };
  for (auto window : body.getOps<WindowOp>())
    requireWindows(window, window.getAxes(),
                   window.getType().getShape().take_back(window.getAxes().size()));
  for (auto conv : body.getOps<ConvOp>())
    requireWindows(conv, llvm::to_vector(llvm::seq<int64_t>(1, conv.getType().getRank() - 1)),
                   conv.getTaps());
  for (auto extend : body.getOps<ExtendOp>())
    require(extend, typeOf(extend.getInput()).getNumElements(), extend.getType().getNumElements(),
            1);
  for (StepOp step : body.getOps<StepOp>())
    for (mlir::Region &region : step->getRegions()) {
      Slacks inside = slacks;
      guardBody(region.front(), inside);
    }
}

} // namespace

void guardViews(GraphOp graph) {
  Slacks slacks;
  guardBody(graph.getBody(), slacks);
}

} // namespace tw::fusion
