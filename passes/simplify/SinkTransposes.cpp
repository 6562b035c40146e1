// The layout pass. A convolution has its channels last, so one in a channels-first net stands
// between two transposes. The second moves down through the ops that follow, until it meets the
// next convolution's first and the two cancel. Only the net's edges keep theirs.
//
//   %1 = tw.transpose %conv [0, 3, 1, 2]          %1 = tw.map max %conv, %zero
//   %2 = tw.map max %1, %zero                =>   %2 = tw.transpose %1 [0, 3, 1, 2]

#include "ir/dialect/FunctionBodies.h"
#include "ir/dialect/Loops.h"
#include "passes/pipeline/Passes.h"

#include "llvm/ADT/TypeSwitch.h"

namespace tw {

#define GEN_PASS_DEF_SINKTRANSPOSES
#include "passes/pipeline/Passes.h.inc"

namespace {

using Axes = SmallVector<int64_t>;

/// Rebuilds one op on its operands' inner layout: axis n of the outer one is axis `order[n]` there.
/// Each `rebuild` gives null for an op that must stay as it is.
class Mover {
public:
  Mover(Operation *op, Value moving, ArrayRef<int64_t> order)
      : builder(op), location(op->getLoc()), type(typeOf(op->getResult(0))), moving(moving),
        order(order) {}

  Value move(Operation *op) {
    Value inner = llvm::TypeSwitch<Operation *, Value>(op)
                      .Case<MapOp, ApplyOp>([&](auto) { return rebuildElementwise(op); })
                      .Case<ReduceOp, SliceOp, ConcatOp, PadOp, WindowOp, ReshapeOp, GatherOp>(
                          [&](auto typed) { return rebuild(typed); })
                      .Default(Value());
    return inner ? TransposeOp::create(builder, location, type, inner, order) : Value();
  }

private:
  template <typename T>
  SmallVector<T, 4> permuted(ArrayRef<T> outer) const {
    SmallVector<T, 4> inner(outer.size());
    for (auto [axis, element] : llvm::zip_equal(order, outer))
      inner[axis] = element;
    return inner;
  }

  Axes innerAxes(ArrayRef<int64_t> axes) const {
    return llvm::map_to_vector(axes, [&](int64_t axis) { return order[axis]; });
  }

  TensorType innerType() const { return type.withShape(permuted(type.getShape())); }

  template <typename Op, typename... Args>
  Op create(Args &&...args) {
    return Op::create(builder, location, innerType(), std::forward<Args>(args)...);
  }

  Value inner(Value outer) {
    if (shapeOf(outer).empty())
      return outer;
    if (auto transpose = outer.getDefiningOp<TransposeOp>();
        transpose && llvm::equal(transpose.getPermutation(), order))
      return transpose.getInput();
    Shape shape(order.size() - shapeOf(outer).size(), 1);
    llvm::append_range(shape, shapeOf(outer));
    Value whole = ReshapeOp::create(builder, location, typeOf(outer).withShape(shape), outer);
    return TransposeOp::create(builder, location, typeOf(outer).withShape(permuted<Expr>(shape)),
                               whole,
                               permuted<int64_t>(llvm::to_vector(llvm::seq(type.getRank()))));
  }

  SmallVector<Value> inner(mlir::ValueRange outer) {
    return llvm::to_vector(llvm::map_range(outer, [&](Value value) { return inner(value); }));
  }

  Value rebuildElementwise(Operation *op) {
    if (shapeOf(moving) != type.getShape())
      return nullptr; // A small operand does not decide the layout of a large one.
    return cloneOnto(builder, op, innerType(), inner(op->getOperands()));
  }

  Value rebuild(ReduceOp op) {
    Axes axes = innerAxes(op.getAxes());
    llvm::sort(axes);
    return create<ReduceOp>(op.getFn(), inner(moving), axes);
  }

  Value rebuild(SliceOp op) {
    return create<SliceOp>(inner(moving), permuted(op.getStarts()), permuted(op.getSteps()));
  }

  Value rebuild(ConcatOp op) {
    return create<ConcatOp>(inner(op.getInputs()), order[op.getAxis()]);
  }

  Value rebuild(PadOp op) {
    return create<PadOp>(inner(moving), op.getFill(), permuted(op.getBefore()));
  }

  Value rebuild(WindowOp op) {
    Axes axes = innerAxes(op.getAxes());
    if (!llvm::is_sorted(axes))
      return nullptr;
    Value input = inner(moving);
    llvm::append_range(order, llvm::seq(std::ssize(order), type.getRank()));
    return create<WindowOp>(input, axes, op.getStrides(), op.getDilations());
  }

  /// The only reshape that moves is one that drops the axes of a window's reduced taps.
  Value rebuild(ReshapeOp) {
    ArrayRef<Expr> shape = type.getShape();
    if (shape.size() > order.size() || shapeOf(moving).take_front(shape.size()) != shape ||
        llvm::any_of(ArrayRef(order).take_front(shape.size()),
                     [&](int64_t axis) { return axis >= type.getRank(); }) ||
        product(shapeOf(moving).drop_front(shape.size())) != 1)
      return nullptr;
    Value input = inner(moving);
    order.truncate(shape.size());
    return create<ReshapeOp>(input);
  }

  Value rebuild(GatherOp op) {
    if (op.getData() != moving || type.getRank() != std::ssize(order))
      return nullptr;
    // The indices stand in the order of the data's axes that they address.
    SmallVector<Value> indices;
    Axes axes;
    auto next = op.getIndices().begin();
    for (int64_t axis : op.getAxes()) {
      indices.push_back(axis == GatherOp::indexed ? inner(*next++) : Value());
      axes.push_back(axis == GatherOp::indexed ? axis : order[axis]);
    }
    SmallVector<Value, 4> moved = permuted<Value>(indices);
    llvm::erase(moved, Value());
    return create<GatherOp>(inner(moving), moved, permuted<int64_t>(axes));
  }

  OpBuilder builder;
  Location location;
  TensorType type;
  Value moving;
  Axes order;
};

/// The ops that a convolution or a pool needs.
llvm::DenseSet<Operation *> findOpsBeforeWindows(mlir::Block &body) {
  llvm::DenseSet<Operation *> found;
  for (Operation &op : llvm::reverse(body))
    if (llvm::any_of(op.getUsers(), [&](Operation *user) {
          return isa<ConvOp, WindowOp>(user) || found.contains(user);
        }))
      found.insert(&op);
  return found;
}

/// True of a step of upsampling. At a net's edge, the smaller tensor is the one to transpose.
bool enlarges(Operation *op) {
  auto gather = dyn_cast<GatherOp>(op);
  return gather && provablyAtMost(2 * typeOf(gather.getData()).getNumElements(),
                                  gather.getType().getNumElements());
}

struct SinkTransposes : impl::SinkTransposesBase<SinkTransposes> {
  void runOnOperation() override {
    for (mlir::Block *body : bodiesOf(getOperation())) {
      llvm::DenseSet<Value> sinking;
      llvm::DenseSet<Operation *> beforeWindows = findOpsBeforeWindows(*body);
      for (Operation &op : llvm::make_early_inc_range(*body)) {
        if (isa<TransposeOp>(op) && op.getOperand(0).getDefiningOp<ConvOp>())
          sinking.insert(op.getResult(0));
        if (op.getNumResults() != 1 || isa<ControlOp>(op) ||
            (enlarges(&op) && !beforeWindows.contains(&op)))
          continue;
        for (Value operand : op.getOperands()) {
          if (!sinking.contains(operand))
            continue;
          ArrayRef<int64_t> order = operand.getDefiningOp<TransposeOp>().getPermutation();
          Value moved = Mover(&op, operand, order).move(&op);
          if (!moved)
            continue;
          op.getResult(0).replaceAllUsesWith(moved);
          op.erase();
          if (!llvm::is_sorted(moved.getDefiningOp<TransposeOp>().getPermutation()))
            sinking.insert(moved);
          break;
        }
      }
    }
    removeDeadCode(getOperation());
  }
};

} // namespace
} // namespace tw
