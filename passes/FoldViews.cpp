// Joins neighbouring views of one kind, drops those that change nothing, and moves broadcasts
// behind maps, so that each map is as small as it can be.
//
//   %1 = tw.broadcast %0 : f32[n] -> f32[n, n]          %1 = tw.map exp %0 : f32[n]
//   %2 = tw.map exp %1 : f32[n, n]                =>    %2 = tw.broadcast %1 : f32[n] -> f32[n, n]
//
// The views that remain cost nothing: fusion turns them into index maps.

#include "ir/Loops.h"
#include "passes/Passes.h"

#include "llvm/ADT/TypeSwitch.h"

namespace tw {

#define GEN_PASS_DEF_FOLDVIEWS
#include "passes/Passes.h.inc"

namespace {

// Each `fold` rewrites its op in place, and returns true if the op is then an identity.

template <typename Op>
bool foldShapeOnly(Op op) {
  if (auto inner = op.getInput().template getDefiningOp<Op>())
    op.getInputMutable().assign(inner.getInput());
  return op.getInput().getType() == op.getType();
}

bool fold(TransposeOp op) {
  if (auto inner = op.getInput().getDefiningOp<TransposeOp>()) {
    op.setPermutation(llvm::map_to_vector(
        op.getPermutation(), [&](int64_t axis) { return inner.getPermutation()[axis]; }));
    op.getInputMutable().assign(inner.getInput());
  }
  return llvm::is_sorted(op.getPermutation());
}

bool fold(SliceOp op) {
  if (auto inner = op.getInput().getDefiningOp<SliceOp>()) {
    SmallVector<int64_t> steps;
    for (auto [outer, step] : llvm::zip_equal(op.getSteps(), inner.getSteps()))
      if (llvm::MulOverflow(outer, step, steps.emplace_back()))
        steps.back() = 1; // So large a step is never taken.
    op.setStartsAttr(ExprsAttr::get(op.getContext(), inner.getInputPosition(op.getStarts())));
    op.setSteps(steps);
    op.getInputMutable().assign(inner.getInput());
  }
  return op.getInput().getType() == op.getType() &&
         llvm::all_of(op.getStarts(), [](const Expr &start) { return start == 0; }) &&
         llvm::all_of(op.getSteps(), [](int64_t step) { return step == 1; });
}

bool fold(ConcatOp op) {
  auto isEmpty = [&](Value input) { return shapeOf(input)[op.getAxis()] == 0; };
  SmallVector<Value> inputs(op.getInputs());
  llvm::erase_if(inputs, isEmpty);
  if (!inputs.empty())
    op.getInputsMutable().assign(inputs);
  return inputs.size() == 1;
}

void shrink(MapOp op) {
  OpBuilder builder(op);
  TensorType type = op.getType();
  Shape needed(type.getRank(), 1);
  for (mlir::OpOperand &operand : op->getOpOperands()) {
    if (auto broadcast = operand.get().getDefiningOp<BroadcastOp>())
      operand.set(broadcast.getInput());
    if (auto constant = operand.get().getDefiningOp<ConstantOp>();
        constant && constant.isSplat() && constant.getType().getNumElements() != 1)
      operand.set(ConstantOp::create(builder, constant.getLoc(), constant.getType().withShape({}),
                                     constant.getBytes()));
    for (auto [size, given] :
         llvm::zip(llvm::reverse(needed), llvm::reverse(shapeOf(operand.get()))))
      if (given != 1)
        size = given;
  }
  if (type.withShape(needed) == type)
    return;
  op.getResult().setType(type.withShape(needed));
  builder.setInsertionPointAfter(op);
  auto broadcast = BroadcastOp::create(builder, op.getLoc(), type, op.getResult());
  op.getResult().replaceAllUsesExcept(broadcast, broadcast);
}

struct FoldViews : impl::FoldViewsBase<FoldViews> {
  void runOnOperation() override {
    for (mlir::Block *body : bodiesOf(getOperation()))
      for (Operation &op : llvm::make_early_inc_range(*body)) {
        // A smaller division could fail where the whole one has no elements.
        if (auto map = dyn_cast<MapOp>(op); map && !map.canFail())
          shrink(map);
        bool isIdentity =
            llvm::TypeSwitch<Operation *, bool>(&op)
                .Case<ReshapeOp, BroadcastOp>([](auto op) { return foldShapeOnly(op); })
                .Case<TransposeOp, SliceOp, ConcatOp>([](auto op) { return fold(op); })
                .Default(false);
        if (isIdentity) {
          op.getResult(0).replaceAllUsesWith(op.getOperand(0));
          op.erase();
        }
      }
  }
};

} // namespace
} // namespace tw
