// Joins neighbouring views of one kind, drops those that change nothing, and moves broadcasts
// behind maps, so that each map is as small as it can be.
//
//   %1 = tw.broadcast %0 : f32[n] -> f32[n, n]          %1 = tw.map exp %0 : f32[n]
//   %2 = tw.map exp %1 : f32[n, n]                =>    %2 = tw.broadcast %1 : f32[n] -> f32[n, n]
//
// A concat that swaps the halves of a tensor becomes a view too. The views that remain cost
// nothing: fusion turns them into index maps.

#include "ir/dialect/Loops.h"
#include "passes/pipeline/Passes.h"

#include "llvm/ADT/TypeSwitch.h"

namespace tw {

#define GEN_PASS_DEF_FOLDVIEWS
#include "passes/pipeline/Passes.h.inc"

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

/// The input of `piece`, if that is a plain slice which starts at `start` on `axis`.
Value slicedFrom(Value piece, size_t axis, const Expr &start) {
  auto slice = piece.getDefiningOp<SliceOp>();
  Shape starts(typeOf(piece).getRank(), 0);
  starts[axis] = start;
  bool matches = slice && llvm::equal(slice.getStarts(), starts) &&
                 llvm::all_of(slice.getSteps(), [](int64_t step) { return step == 1; });
  return matches ? slice.getInput() : nullptr;
}

/// Swapping the halves of an axis, as a rotary embedding does, reverses an axis of two. A half that
/// is negated on the way makes that a multiplication by a sign.
void viewSwappedHalves(ConcatOp op) {
  TensorType type = op.getType();
  size_t axis = op.getAxis();
  if (op.getInputs().size() != 2 || type.getRank() == maxRank || !isFloat(type.getDtype()))
    return;
  SmallVector<Value, 2> pieces(op.getInputs());
  std::array<int64_t, 2> signs{1, 1};
  for (auto [piece, sign] : llvm::zip_equal(pieces, signs))
    if (MapOp negation = definedByMap(piece, Fn::Neg)) {
      piece = negation.getInputs().front();
      sign = -1;
    }
  const Expr &half = shapeOf(pieces[0])[axis];
  Value whole = slicedFrom(pieces[0], axis, half);
  if (!whole || whole != slicedFrom(pieces[1], axis, 0) || whole.getType() != type ||
      type.getShape()[axis] != 2 * half)
    return;

  OpBuilder builder(op);
  Location location = op.getLoc();
  Shape shape(type.getShape());
  shape[axis] = half;
  shape.insert(shape.begin() + axis, 2);
  TensorType paired = type.withShape(shape);
  Shape starts(shape.size(), 0);
  SmallVector<int64_t> steps(shape.size(), 1);
  starts[axis] = 1;
  steps[axis] = -1;
  Value swapped =
      SliceOp::create(builder, location, paired,
                      ReshapeOp::create(builder, location, paired, whole), starts, steps);
  if (llvm::is_contained(signs, -1)) {
    Shape pair(shape.size() - axis, 1);
    pair.front() = 2;
    TensorType factorType = type.withShape(pair);
    Value factors = IotaOp::create(builder, location, factorType.withDtype(DType::I64),
                                   Expr::index(0) * (signs[1] - signs[0]) + signs[0]);
    factors = MapOp::create(builder, location, factorType, Fn::Cast, factors);
    swapped = MapOp::create(builder, location, paired, Fn::Mul, {swapped, factors});
  }
  op.getResult().replaceAllUsesWith(ReshapeOp::create(builder, location, type, swapped));
}

/// A lookup in a transposed weight, as in a tied embedding, would copy all of it for a few rows.
void readUntransposed(GatherOp op) {
  auto transpose = op.getData().getDefiningOp<TransposeOp>();
  if (!transpose || !transpose.getInput().getDefiningOp<WeightOp>() || op.getIndices().size() != 1)
    return;
  SmallVector<int64_t> axes(op.getAxes());
  for (auto [source, axis] : llvm::zip_equal(transpose.getPermutation(), op.getAxes()))
    axes[source] = axis;
  op.setAxes(axes);
  op.getDataMutable().assign(transpose.getInput());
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
        if (auto concat = dyn_cast<ConcatOp>(op))
          viewSwappedHalves(concat);
        if (auto gather = dyn_cast<GatherOp>(op))
          readUntransposed(gather);
        bool isIdentity =
            llvm::TypeSwitch<Operation *, bool>(&op)
                .Case<ReshapeOp, BroadcastOp>([](auto op) { return foldShapeOnly(op); })
                .Case<TransposeOp, SliceOp, ConcatOp>([](auto op) { return fold(op); })
                .Default(isa<DetachOp>(op));
        if (isIdentity) {
          op.getResult(0).replaceAllUsesWith(op.getOperand(0));
          op.erase();
        }
      }
  }
};

} // namespace
} // namespace tw
