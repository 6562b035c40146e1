#include "passes/fusion/GuardViews.h"

#include "ir/Loops.h"

namespace tw::fusion {

void guardViews(GraphOp graph, mlir::Block &body) {
  Shape slacks{0}; // Each is known not to be negative.
  for (auto guard : graph.getBody().getOps<GuardOp>()) {
    slacks.push_back(guard.getRhs() - guard.getLhs());
    if (guard.getRelation() == Relation::Eq)
      slacks.push_back(-slacks.back());
  }
  OpBuilder builder(graph.getOutput());
  auto require = [&](Operation *op, const Expr &lhs, const Expr &rhs, const Expr &unlessZero) {
    auto isKnown = [&](const Expr &slack) {
      return llvm::any_of(slacks, [&](const Expr &known) { return provablyAtMost(known, slack); });
    };
    Expr scale = min(unlessZero * timesRun(op), 1);
    if (isKnown(rhs - lhs) || isKnown((rhs - lhs) * scale) ||
        provablyAtMost(unlessZero * timesRun(op) - 1, rhs - lhs))
      return;
    slacks.push_back((rhs - lhs) * scale);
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
    for (auto [axis, limit] : llvm::zip_equal(scatter.getAxes(), shapeOf(scatter)))
      if (axis != GatherOp::indexed)
        require(scatter, shapeOf(scatter.getUpdates())[axis], limit, 1);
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
}

} // namespace tw::fusion
