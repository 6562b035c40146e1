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
// Afterwards a graph holds only guards, constants, launches, steps, loops, and reshapes that give
// a result its shape. Each output that has elements is a launch's result, and no two are the same.
// fusion/Planner.cpp has the rules.

#include "ir/dialect/Context.h"
#include "ir/dialect/Loops.h"
#include "ir/support/CancellationPoint.h"
#include "ir/support/Try.h"
#include "passes/fusion/GuardViews.h"
#include "passes/fusion/Notes.h"
#include "passes/fusion/Ownership.h"
#include "passes/fusion/Planner.h"
#include "passes/fusion/Room.h"
#include "passes/pipeline/Passes.h"

#include <set>

namespace tw {

#define GEN_PASS_DEF_FUSE
#include "passes/pipeline/Passes.h.inc"

namespace {

/// A concat takes an index for each length among its pieces, so one of very many lengths or pieces
/// is done in steps.
void nestWideConcats(mlir::Block &body, int64_t maxPieces) {
  constexpr size_t maxLengths = 16;
  for (ConcatOp op : llvm::to_vector(body.getOps<ConcatOp>())) {
    OpBuilder builder(op);
    auto firstGroup = [&](mlir::ValueRange pieces) {
      std::set<Expr, Expr::Less> lengths;
      pieces = pieces.take_front(std::max<int64_t>(maxPieces, 2));
      auto end = llvm::find_if(pieces, [&](Value piece) {
        lengths.insert(shapeOf(piece)[op.getAxis()]);
        return lengths.size() > maxLengths;
      });
      return pieces.take_front(end - pieces.begin());
    };
    while (firstGroup(op.getInputs()).size() < op.getInputs().size()) {
      SmallVector<Value> groups;
      for (mlir::ValueRange rest = op.getInputs(); !rest.empty();) {
        mlir::ValueRange group = firstGroup(rest);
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
    auto isPadOrLaterMap = [&](mlir::OpOperand &use) {
      return use.getOwner() == op || isLaterMap(use);
    };
    if (!producers.followsProduct(input) || input.hasOneUse() ||
        !llvm::all_of(input.getUses(), isPadOrLaterMap))
      continue;
    OpBuilder builder(op->getNextNode());
    input.replaceUsesWithIf(SliceOp::create(builder, op.getLoc(), input.getType(), op,
                                            op.getBefore(),
                                            SmallVector<int64_t>(op.getBefore().size(), 1)),
                            isLaterMap);
  }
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
    if (op.getNumResults() != 1 || isa<LaunchOp, StepOp>(op) ||
        typeOf(op.getResult(0)).getNumElements() != 0)
      continue;
    OpBuilder builder(&op);
    op.getResult(0).replaceAllUsesWith(
        ConstantOp::create(builder, op.getLoc(), op.getResult(0).getType(), ""));
  }
}

Error fuse(mlir::Block &body, mlir::SymbolTable &symbols, fusion::Rules rules, bool takesNotes) {
  SmallVector<std::pair<LaunchOp, SmallVector<Value>>, 0> launches;
  fusion::Planner planner(body, rules);
  for (const fusion::Draft &draft : llvm::reverse(planner.plan())) {
    TW_TRY(checkNotCancelled());
    LaunchOp launch = launches.emplace_back(fusion::buildKernel(draft, symbols)).first;
    if (takesNotes)
      launch->setLoc(fusion::withNote(
          launch.getLoc(), {fusion::bytesSavedBy(draft), draft.obstacle, draft.root->getLoc()}));
  }
  for (auto &[launch, replaced] : launches)
    for (auto [value, result] : llvm::zip_equal(replaced, launch.getOutputs()))
      value.replaceAllUsesWith(result);
  bypassReshapes(body);
  return Error::success();
}

struct Fuse : impl::FuseBase<Fuse> {
  using FuseBase::FuseBase;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    for (mlir::Block *body : bodiesOf(module))
      replaceEmptyResults(*body);
    removeDeadCode(module);
    if (GraphOp graph = graphOf(module)) {
      fusion::guardViews(graph);
      fusion::makeRoom(graph);
      if (graph.getExtends())
        removeDeadCode(module);
    }
    for (mlir::Block *body : bodiesOf(module)) {
      nestWideConcats(*body, pieces);
      nestWidePads(*body);
      readThroughPads(*body);
      fusion::copySharedValues(*body);
    }
    mlir::SymbolTable symbols(module);
    for (mlir::Block *body : bodiesOf(module)) {
      if (Error error = fuse(*body, symbols, {join, attention}, notes)) {
        reportError(module.getLoc(), std::move(error));
        return signalPassFailure();
      }
    }
    removeDeadCode(module);
  }
};

} // namespace
} // namespace tw
