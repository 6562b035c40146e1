// Finds the ops between the roots and the outputs, and visits them last first. By then every user
// of an op's result has added its share to that result's cotangent.

#include "ir/frontend/gradient/Sweep.h"

#include "ir/frontend/gradient/Derivatives.h"
#include "ir/frontend/gradient/Gradient.h"

#include "llvm/ADT/ScopeExit.h"

namespace tw::gradient {

Sweep::Sweep(GraphBuilder &graph, ArrayRef<Value> roots, ArrayRef<Value> outputs)
    : graph(graph), roots(roots), active(roots.begin(), roots.end()) {
  llvm::SetVector<Operation *> ancestors;
  auto reach = [&](mlir::ValueRange values) {
    for (Value value : values)
      if (Operation *op = value.getDefiningOp())
        ancestors.insert(op);
  };
  reach(outputs);
  for (size_t next = 0; next < ancestors.size(); ++next) // NOLINT(modernize-loop-convert): it grows
    reach(ancestors[next]->getOperands());
  SmallVector<Operation *, 0> sorted = ancestors.takeVector();
  llvm::sort(sorted, [](Operation *lhs, Operation *rhs) { return lhs->isBeforeInBlock(rhs); });

  for (Operation *op : sorted) {
    auto changing = llvm::filter_to_vector(
        op->getResults(), [&](mlir::OpResult result) { return changesWith(active, result); });
    active.insert_range(changing);
    if (!changing.empty())
      ops.push_back(op);
  }
}

Formula Sweep::resolve(Cotangent cotangent) const {
  return cotangent.mask ? select(cotangent.mask, of(cotangent.value), 0) : of(cotangent.value);
}

static Formula summedTo(const Formula &term, ArrayRef<Expr> shape) {
  ArrayRef<Expr> whole = shapeOf(TW_TRY(term));
  int64_t added = std::ssize(whole) - std::ssize(shape);
  SmallVector<int64_t> stretched;
  for (int64_t axis : llvm::seq(std::ssize(whole)))
    if (whole[axis] != 1 && (axis < added || shape[axis - added] == 1))
      stretched.push_back(axis);
  return term.sum(stretched).reshape(shape);
}

Error Sweep::add(Value value, const Formula &term, Value mask) {
  Cotangent next{TW_TRY(term), mask};
  if (!isActive(value))
    return Error::success();
  if (mask && !broadcastsTo(shapeOf(mask), shapeOf(value)))
    next = {TW_TRY(resolve(next)), nullptr};
  next.value = TW_TRY(summedTo(of(next.value), shapeOf(value)).to(dtypeOf(value)));

  Cotangent &total = cotangents[value];
  if (!total.value)
    total = next;
  else if (total.mask == next.mask)
    total.value = TW_TRY(of(total.value) + next.value);
  else
    total = {TW_TRY(resolve(total) + resolve(next)), nullptr};
  return Error::success();
}

Formula Sweep::take(Value value) {
  Cotangent total = std::exchange(cotangents[value], {});
  return total.value ? resolve(total) : zeros(typeOf(value));
}

Error Sweep::visit(Operation *op) {
  if (auto loop = dyn_cast<LoopOp>(op)) {
    SmallVector<Value> given;
    for (Value result : loop.getResults()) {
      Cotangent cotangent = cotangents.lookup(result);
      given.push_back(cotangent.value ? TW_TRY(resolve(cotangent)) : nullptr);
    }
    return pullBack(*this, loop, given);
  }
  Cotangent cotangent = cotangents.lookup(op->getResult(0));
  return llvm::TypeSwitch<Operation *, Error>(op)
      .Case<MapOp, ApplyOp, MatmulOp>([&](auto typed) { return pullBack(*this, typed, cotangent); })
      .Case<ReduceOp, ReshapeOp, TransposeOp, BroadcastOp, SliceOp, ConcatOp, PadOp, GatherOp,
            WindowOp, ConvOp, ScatterOp, ScanOp, FourierOp>(
          [&](auto typed) { return pullBack(*this, typed, resolve(cotangent)); })
      .Default(noGradient);
}

Expected<SmallVector<Value>> Sweep::run() {
  Location caller = graph.node();
  llvm::scope_exit restore([&] { graph.setNode(caller); });
  for (Operation *op : llvm::reverse(ops)) {
    if (llvm::none_of(op->getResults(),
                      [&](Value result) { return cotangents.lookup(result).value; }))
      continue;
    SmallVector<std::string> nodes = sourceNodes(op->getLoc());
    if (nodes.empty())
      graph.setNode(op->getLoc());
    else
      graph.setNode("gradient of " + nodes.front());
    TW_TRY(visit(op));
  }
  SmallVector<Value> results;
  for (Value root : roots) {
    Cotangent total = cotangents.lookup(root);
    results.push_back(TW_TRY(total.value ? resolve(total) : zeros(typeOf(root))));
  }
  return results;
}

} // namespace tw::gradient

namespace tw {

Value variable(GraphBuilder &graph, Value value) {
  return ReshapeOp::create(graph.unchecked(), graph.node(), value.getType(), value);
}

Expected<SmallVector<Value>> gradients(GraphBuilder &graph, ArrayRef<Value> outputs,
                                       ArrayRef<Value> cotangents, ArrayRef<Value> inputs) {
  for (Value input : inputs)
    if (!isFloat(dtypeOf(input)))
      return invalid("a gradient is taken with respect to floats, not {}", typeOf(input).str());
  gradient::Sweep sweep(graph, inputs, outputs);
  for (auto [output, cotangent] : llvm::zip_equal(outputs, cotangents)) {
    TensorType type = typeOf(output);
    if (!isFloat(type.getDtype()))
      return invalid("a gradient is taken of floats, not {}", type.str());
    if (!cotangent && type.getNumElements() != 1)
      return invalid("a gradient is taken of a single number, not {}; sum it first", type.str());
    Value weights = cotangent ? cotangent : graph.scalar(type.getDtype(), 1);
    if (dtypeOf(weights) != type.getDtype())
      return invalid("{} cannot be the cotangent of {}", typeOf(weights).str(), type.str());
    weights = TW_TRY(graph.broadcastable(weights, type.getShape()));
    TW_TRY(sweep.add(output, sweep.of(weights).expand(type.getShape())));
  }
  return sweep.run();
}

} // namespace tw
