// Imports a body as a step, of a `tw.loop`, whose rules it holds it to, or of a `tw.iterate`.

#include "ir/frontend/onnx/LoopBody.h"

#include "ir/dialect/Symbols.h"
#include "ir/frontend/onnx/Handover.h"

namespace tw::onnx {

/// The block and its nodes, at any depth.
static int64_t countNodes(const Block &block) {
  int64_t count = std::ssize(block.nodes) + 1;
  for (const Node &node : block.nodes)
    for (const Block &inner : node.blocks)
      count += countNodes(inner);
  return count;
}

Expected<std::optional<Results>> importStep(const Call &call, ArrayRef<Value> arguments) {
  // A few loops inside each other can stand for more nodes than memory holds.
  constexpr int64_t maxRepeatedNodes = 1 << 18;
  const Block &body = call.node.blocks.front();
  call.state->repeatedNodes += countNodes(body);
  if (call.state->repeatedNodes > maxRepeatedNodes)
    return invalid("the model's loops unroll to more than {} nodes", maxRepeatedNodes);
  Expected<Results> imported = call.importSubgraph(body, arguments);
  call.graph.setNode(call.node.name);
  Results results = TW_TRY(std::move(imported));
  if (llvm::is_contained(results, Value()))
    return std::nullopt;
  for (auto [name, encoding] : llvm::zip(body.results, results.encodings))
    if (encoding)
      return invalid("is not defined on narrow types; cast or dequantise \"{}\" first", name);
  return results;
}

Results passedOver(const Call &call) {
  return Results(SmallVector<Value>(call.node.outputs.size()));
}

Error checkTensor(const Call &call, Value value) {
  if (call.state->isContainer(value))
    return invalid("needs a tensor from its body, not {}", call.state->describe(value));
  return Error::success();
}

Expr withStepAsIndex(const Expr &expr, const Expr &counter) {
  return expr.rewrite([&](const Expr::Atom &atom) -> std::optional<Expr> {
    if (atom.kind == Expr::Atom::Symbol && atom.name == counter.asSymbol())
      return Expr::index(0);
    return std::nullopt;
  });
}

namespace {

/// Finds the ops that were built since it was made.
class NewOps {
public:
  /// The graph must hold an op already, as it does in a step.
  explicit NewOps(GraphBuilder &graph) : last(&graph.unchecked().getInsertionBlock()->back()) {}

  mlir::Block::iterator begin() const { return std::next(last->getIterator()); }
  mlir::Block::iterator end() const { return last->getBlock()->end(); }

private:
  Operation *last;
};

} // namespace

/// Only an iota may use the counter, and the start of a slice that moves evenly.
static Error checkCounterUse(Operation *op, const Expr &counter) {
  if (!usesSymbol(op, counter.asSymbol()))
    return Error::success();
  auto isFixed = [&](const Expr &size) { return withStepAsIndex(size, counter) == size; };
  auto movesEvenly = [&](const Expr &start) {
    return withStepAsIndex(start, counter).strideOf(0).has_value();
  };
  if (!llvm::all_of(exprsInTypes(op), isFixed))
    return invalid("a shape changes from step to step");
  if (isa<IotaOp>(op) || (isa<SliceOp>(op) && llvm::all_of(exprsInAttributes(op), movesEvenly)))
    return Error::success();
  return invalid("a position does not move by the same amount at each step");
}

/// Assumes `guard`, or else proves it for all steps. One that is linear in the counter holds
/// throughout if it holds at the first step and the last. A guard on the counter is often a guess,
/// such as that a slice is not cut short, so the loop had better take a form that needs none.
static Error assumeAtEachStep(Assumptions &assume, GuardOp guard, const Expr &counter,
                              const Expr &steps) {
  bool isEquation = guard.getRelation() == Relation::Eq;
  auto holds = [&](const Expr &lhs, const Expr &rhs) {
    return isEquation ? assume.equal(lhs, rhs) : assume.atMost(lhs, rhs);
  };
  Expr excess = withStepAsIndex(guard.getLhs() - guard.getRhs(), counter);
  std::optional<Expr> stride = excess.strideOf(0);
  auto holdsAt = [&](const Expr &step) {
    Expr value = excess.withIndex(0, step);
    return provablyAtMost(value, 0) || provablyAtMost(value * min(steps, 1), 0);
  };
  assume.setLocation(guard.getLoc());
  bool fits = excess.indices().empty()
                  ? holds(guard.getLhs(), guard.getRhs())
                  : stride && !isEquation && (stride->isNonNegative() || holdsAt(0)) &&
                        (provablyAtMost(*stride, 0) || holdsAt(steps - 1));
  if (fits)
    return Error::success();
  return invalid("its body needs {} at every step", guard.getCondition());
}

/// Replaces the guards after the first `kept` by guards that do not name the counter.
static Error eliminateCounter(GraphBuilder &graph, size_t kept, const Expr &counter,
                              const Expr &steps) {
  mlir::Block guards;
  OpBuilder builder(graph.unchecked().getContext());
  builder.setInsertionPointToEnd(&guards);
  graph.assume().createGuards(builder, kept);
  graph.assume().truncate(kept);
  for (Operation &guard : guards)
    TW_TRY(assumeAtEachStep(graph.assume(), cast<GuardOp>(guard), counter, steps));
  graph.assume().setLocation(graph.node());
  return Error::success();
}

Expected<std::optional<Results>> importLoop(const Call &call, const Expr &steps,
                                            ArrayRef<Value> initial, ImportStep step) {
  GraphBuilder &graph = call.graph;
  size_t guards = graph.assume().size();
  bool isPassedOver = false;
  auto build = [&](const Expr &counter, ArrayRef<Value> carried) -> Expected<GraphBuilder::Step> {
    NewOps ops(graph);
    std::optional<GraphBuilder::Step> built = TW_TRY(step(counter, carried));
    isPassedOver = !built;
    if (isPassedOver)
      return GraphBuilder::Step{SmallVector<Value>(carried), {}};
    for (Value value : llvm::concat<Value>(built->carried, built->stacked))
      TW_TRY(checkTensor(call, value));
    for (Operation &op : ops)
      TW_TRY(checkCounterUse(&op, counter));
    TW_TRY(eliminateCounter(graph, guards, counter, steps));
    return std::move(*built);
  };
  Expected<SmallVector<Value>> results = graph.loop(steps, initial, build);
  if (!results) {
    graph.assume().truncate(guards);
    graph.setNode(call.node.name);
    return results.takeError();
  }
  if (isPassedOver)
    return std::nullopt;
  return Results(*results);
}

Expected<std::optional<Results>> importOpenLoop(const Call &call, const Expr &starts,
                                                ArrayRef<Value> initial, ImportTurn step) {
  Handover handover(call.graph, *call.state);
  bool isPassedOver = false;
  auto build = [&](const Expr &counter, ArrayRef<Value> carried) -> Expected<GraphBuilder::Turn> {
    std::optional<GraphBuilder::Turn> turn = TW_TRY(step(counter, handover.unpack(carried)));
    isPassedOver = !turn;
    if (isPassedOver)
      return GraphBuilder::Turn{{SmallVector<Value>(carried), {}}, 0};
    for (Value value : turn->stacked)
      TW_TRY(checkTensor(call, value));
    turn->carried = TW_TRY(handover.pack(turn->carried));
    return std::move(*turn);
  };
  SmallVector<Value> results = TW_TRY(handover.settle([&]() -> Expected<SmallVector<Value>> {
    return call.graph.iterate(starts, TW_TRY(handover.pack(initial)), build);
  }));
  if (isPassedOver)
    return std::nullopt;
  return Results(handover.unpack(results));
}

Expected<Value> moveSteps(GraphBuilder &graph, Value stack, int64_t axis) {
  int64_t rank = typeOf(stack).getRank();
  axis = TW_TRY(checkAxis(axis, rank));
  auto order = llvm::to_vector(llvm::seq<int64_t>(1, rank));
  order.insert(order.begin() + axis, 0);
  return graph.transpose(stack, order);
}

} // namespace tw::onnx
