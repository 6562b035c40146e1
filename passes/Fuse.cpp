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
// Afterwards a graph holds only guards, constants, launches, loops of them, and reshapes that give
// a result its shape. Each output that has elements is a launch's result, and no two are the same.
// fusion/Planner.cpp has the rules.

#include "ir/Loops.h"
#include "passes/Passes.h"
#include "passes/fusion/Ownership.h"
#include "passes/fusion/Planner.h"

namespace tw {

#define GEN_PASS_DEF_FUSE
#include "passes/Passes.h.inc"

namespace {

/// A concat takes an index for each length among its pieces, so one of very many pieces is done in
/// steps.
void nestWideConcats(mlir::Block &body) {
  constexpr size_t maxPieces = 16;
  for (ConcatOp op : llvm::to_vector(body.getOps<ConcatOp>())) {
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

/// The same for a pad, which takes three indices for each axis that it widens.
void nestWidePads(mlir::Block &body) {
  constexpr int maxAxes = 3;
  for (PadOp op : llvm::to_vector(body.getOps<PadOp>())) {
    OpBuilder builder(op);
    Shape shape(shapeOf(op.getInput()));
    Shape before(shape.size(), 0);
    Shape rest(op.getBefore());
    int axes = 0;
    for (auto [axis, size] : llvm::enumerate(op.getType().getShape())) {
      if (shape[axis] == size)
        continue;
      if (axes++ == maxAxes) {
        op.getInputMutable().assign(PadOp::create(builder, op.getLoc(),
                                                  op.getType().withShape(shape), op.getInput(),
                                                  op.getFill(), before));
        op.setBeforeAttr(ExprsAttr::get(op.getContext(), rest));
        before.assign(shape.size(), 0);
        axes = 1;
      }
      shape[axis] = size;
      std::swap(before[axis], rest[axis]);
    }
  }
}

/// A convolution's result that is padded for one user is stored only once, inside its border, and
/// the others read it from there.
void readThroughPads(mlir::Block &body) {
  fusion::Producers producers(body);
  for (PadOp op : llvm::to_vector(body.getOps<PadOp>())) {
    Value input = op.getInput();
    auto isLaterMap = [&](mlir::OpOperand &use) {
      return isa<MapOp>(use.getOwner()) && op->isBeforeInBlock(use.getOwner());
    };
    if (!producers.followsProduct(input) ||
        llvm::count_if(input.getUses(), isLaterMap) + 1 != input.getNumUses() || input.hasOneUse())
      continue;
    OpBuilder builder(op->getNextNode());
    input.replaceUsesWithIf(SliceOp::create(builder, op.getLoc(), input.getType(), op,
                                            op.getBefore(),
                                            SmallVector<int64_t>(op.getBefore().size(), 1)),
                            isLaterMap);
  }
}

/// Once views are offsets, nothing shows what they assumed. So it is checked first, on each call,
/// unless it follows from the forms or from a guard.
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

/// Points launches and outputs past the reshapes that fusion has left behind.
void bypassReshapes(mlir::Block &body) {
  for (auto launch : body.getOps<LaunchOp>())
    for (mlir::OpOperand &input : launch->getOpOperands())
      input.set(stripReshapes(input.get()));
  OpBuilder builder(&body.back());
  for (mlir::OpOperand &output : body.back().getOpOperands())
    if (Value source = stripReshapes(output.get()); source != output.get())
      output.set(ReshapeOp::create(builder, output.get().getLoc(), output.get().getType(), source));
}

/// An empty tensor has no elements to compute, and its strides of zero would hide its loops.
void replaceEmptyResults(mlir::Block &body) {
  for (auto scatter : body.getOps<ScatterOp>())
    if (typeOf(scatter.getUpdates()).getNumElements() == 0)
      scatter.replaceAllUsesWith(scatter.getData());
  for (Operation &op : body) {
    if (op.getNumResults() != 1 || isa<LaunchOp>(op) ||
        typeOf(op.getResult(0)).getNumElements() != 0)
      continue;
    OpBuilder builder(&op);
    op.getResult(0).replaceAllUsesWith(
        ConstantOp::create(builder, op.getLoc(), op.getResult(0).getType(), ""));
  }
}

void fuse(mlir::Block &body, mlir::SymbolTable &symbols) {
  SmallVector<std::pair<LaunchOp, SmallVector<Value>>, 0> launches;
  fusion::Planner planner(body);
  for (const fusion::Draft &draft : llvm::reverse(planner.plan()))
    launches.push_back(fusion::buildKernel(draft, symbols));
  for (auto &[launch, replaced] : launches)
    for (auto [value, result] : llvm::zip_equal(replaced, launch.getOutputs()))
      value.replaceAllUsesWith(result);
  bypassReshapes(body);
}

struct Fuse : impl::FuseBase<Fuse> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    for (mlir::Block *body : bodiesOf(module))
      replaceEmptyResults(*body);
    removeDeadCode(module);
    for (mlir::Block *body : bodiesOf(module)) {
      guardViews(graphOf(module), *body);
      nestWideConcats(*body);
      nestWidePads(*body);
      readThroughPads(*body);
      fusion::copySharedValues(*body);
    }
    mlir::SymbolTable symbols(module);
    for (mlir::Block *body : bodiesOf(module))
      fuse(*body, symbols);
    removeDeadCode(module);
  }
};

} // namespace
} // namespace tw
