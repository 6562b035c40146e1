// Turns the graph's ops into as few kernels as can be run without repeating work.
//
//   %0 = tw.reduce max %x over [1] : f32[n, 64] -> f32[n, 1]
//   %1 = tw.map sub %x, %0 : f32[n, 64], f32[n, 1] -> f32[n, 64]
// =>
//   tw.kernel @reduce(%in0: f32) -> (%out0: f32) over [n, 64] {
//     %0 = tw.load %in0[64 * d0 + d1] : f32
//     %1 = tw.fold max %0 over [1] : f32
//     %2 = tw.map sub %0, %1 : f32
//     tw.store %2, %out0[64 * d0 + d1] : f32
//   }
//   %1 = tw.launch @reduce(%x) : f32[n, 64] -> f32[n, 64]
//
// Afterwards a graph holds only guards, constants, launches, and reshapes that give an output its
// shape. Each output that has elements is a launch's result, and no two are the same.
// fusion/Planner.cpp has the rules.

#include "passes/Passes.h"
#include "passes/fusion/Planner.h"

namespace tw {

#define GEN_PASS_DEF_FUSE
#include "passes/Passes.h.inc"

namespace {

/// The caller gives each output a buffer of its own, so an input, a constant or a value that is
/// already an output must be copied there.
void copyUnwrittenOutputs(GraphOp graph) {
  OpBuilder builder(graph.getOutput());
  llvm::DenseSet<Value> seen;
  for (mlir::OpOperand &output : graph.getOutput()->getOpOperands()) {
    Value source = stripReshapes(output.get());
    if (typeOf(source).getNumElements() == 0)
      continue;
    if (!seen.insert(source).second || isConstant(source) || !source.getDefiningOp())
      output.set(
          BroadcastOp::create(builder, source.getLoc(), output.get().getType(), output.get()));
  }
}

/// A concat takes an index for each length among its pieces, so one of very many pieces is done in
/// steps.
void nestWideConcats(GraphOp graph) {
  constexpr size_t maxPieces = 16;
  for (ConcatOp op : llvm::to_vector(graph.getBody().getOps<ConcatOp>())) {
    OpBuilder builder(op);
    while (op.getInputs().size() > maxPieces) {
      SmallVector<Value> groups;
      for (mlir::ValueRange rest = op.getInputs(); !rest.empty();) {
        mlir::ValueRange group = rest.take_front(maxPieces);
        rest = rest.drop_front(group.size());
        Shape shape(op.getType().getShape());
        shape[op.getAxis()] = 0;
        for (Value piece : group)
          shape[op.getAxis()] += shapeOf(piece)[op.getAxis()];
        groups.push_back(ConcatOp::create(builder, op.getLoc(), op.getType().withShape(shape),
                                          group, op.getAxis()));
      }
      op.getInputsMutable().assign(groups);
    }
  }
}

/// Once views are offsets, nothing shows what they assumed. So it is checked first, on each call,
/// unless it follows from the forms or from a guard.
void guardViews(GraphOp graph) {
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
    Expr scale = min(unlessZero, 1);
    if (isKnown(rhs - lhs) || isKnown((rhs - lhs) * scale))
      return;
    slacks.push_back((rhs - lhs) * scale);
    GuardOp::create(builder, op->getLoc(), lhs * scale, Relation::Le, rhs * scale);
  };
  for (auto reshape : graph.getBody().getOps<ReshapeOp>())
    require(reshape, reshape.getType().getNumElements(),
            typeOf(reshape.getInput()).getNumElements(), 1);
  for (auto slice : graph.getBody().getOps<SliceOp>())
    for (auto [limit, start, step, size] :
         llvm::zip_equal(shapeOf(slice.getInput()), slice.getStarts(), slice.getSteps(),
                         slice.getType().getShape())) {
      Expr last = start + (size - 1) * step;
      require(slice, 0, step > 0 ? start : last, size);
      require(slice, (step > 0 ? last : start) + 1, limit, size);
    }
}

/// Points launches and outputs past the reshapes that fusion has left behind.
void bypassReshapes(GraphOp graph) {
  for (auto launch : graph.getBody().getOps<LaunchOp>())
    for (mlir::OpOperand &input : launch->getOpOperands())
      input.set(stripReshapes(input.get()));
  OpBuilder builder(graph.getOutput());
  for (mlir::OpOperand &output : graph.getOutput()->getOpOperands())
    if (Value source = stripReshapes(output.get()); source != output.get())
      output.set(ReshapeOp::create(builder, output.get().getLoc(), output.get().getType(), source));
}

/// An empty tensor has no elements to compute, and its strides of zero would hide its loops.
void replaceEmptyResults(GraphOp graph) {
  for (Operation &op : graph.getBody()) {
    if (op.getNumResults() != 1 || isa<LaunchOp>(op) ||
        typeOf(op.getResult(0)).getNumElements() != 0)
      continue;
    OpBuilder builder(&op);
    op.getResult(0).replaceAllUsesWith(
        ConstantOp::create(builder, op.getLoc(), op.getResult(0).getType(), ""));
  }
}

struct Fuse : impl::FuseBase<Fuse> {
  void runOnOperation() override {
    GraphOp graph = graphOf(getOperation());
    if (!graph)
      return;
    replaceEmptyResults(graph);
    removeDeadCode(getOperation());
    guardViews(graph);
    nestWideConcats(graph);
    copyUnwrittenOutputs(graph);

    mlir::SymbolTable symbols(getOperation());
    SmallVector<std::pair<LaunchOp, SmallVector<Value>>, 0> launches;
    fusion::Planner planner(graph);
    for (const fusion::Draft &draft : llvm::reverse(planner.plan()))
      launches.push_back(fusion::buildKernel(draft, symbols));
    for (auto &[launch, replaced] : launches)
      for (auto [value, result] : llvm::zip_equal(replaced, launch.getOutputs()))
        value.replaceAllUsesWith(result);

    bypassReshapes(graph);
    removeDeadCode(getOperation());
  }
};

} // namespace
} // namespace tw
