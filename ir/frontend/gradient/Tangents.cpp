// Differentiates a function of scalars forwards: each float that changes with the operand gets a
// tangent, which takes the same branches and goes round the same loops. So a loop whose length
// depends on the data needs no record of its steps.

#include "ir/frontend/gradient/Derivatives.h"

#include "mlir/IR/IRMapping.h"

namespace tw::gradient {
namespace {

class Tangents {
public:
  Tangents(GraphBuilder &graph, ApplyOp op, unsigned operand)
      : graph(graph), builder(graph.unchecked()), body(op.getBody()),
        variable(body.getArgument(operand)) {
    active.insert(variable);
    // What a loop yields reaches the start of its body only in the next round.
    for (size_t before = 0; std::exchange(before, active.size()) < active.size();)
      op.getRegion().walk([&](Operation *inner) { spread(inner); });
  }

  bool isZero() const { return !hasTangent(body.back().getOperand(0)); }

  Error build(mlir::Region &function) {
    OpBuilder::InsertionGuard guard(builder);
    mlir::Block *block = builder.createBlock(&function);
    for (Value argument : body.getArguments())
      copies.map(argument, block->addArgument(argument.getType(), graph.node()));
    tangents[variable] = graph.scalar(dtypeOf(variable), 1);
    TW_TRY(copyOps(body));
    YieldOp::create(builder, graph.node(), tangents.lookup(body.back().getOperand(0)));
    return Error::success();
  }

private:
  void spread(Operation *op) {
    auto flow = [&](mlir::ValueRange sources, mlir::ValueRange targets) {
      for (auto [source, target] : llvm::zip_equal(sources, targets))
        if (active.contains(source))
          active.insert(target);
    };
    if (isa<MapOp>(op) && changesWith(active, op->getResult(0)))
      active.insert(op->getResult(0));
    if (isa<YieldOp>(op) && !isa<ApplyOp>(op->getParentOp()))
      flow(op->getOperands(), op->getParentOp()->getResults());
    if (auto repeat = dyn_cast<RepeatOp>(op)) {
      flow(repeat.getInitial(), repeat.getResults());
      flow(repeat.getResults(), repeat.getBody().getArguments());
    }
  }

  bool hasTangent(Value value) const { return active.contains(value) && isFloat(dtypeOf(value)); }

  /// The copies of `values`, and then a tangent for each whose place in `targets` has one.
  SmallVector<Value> withTangents(mlir::ValueRange values, mlir::ValueRange targets) {
    auto all = llvm::map_to_vector(values, [&](Value value) { return copies.lookup(value); });
    for (auto [value, target] : llvm::zip_equal(values, targets))
      if (hasTangent(target))
        all.push_back(hasTangent(value) ? tangents.lookup(value) : graph.scalar(dtypeOf(value), 0));
    return all;
  }

  SmallVector<mlir::Type> typesWithTangents(mlir::ValueRange values) const {
    auto types = llvm::to_vector(values.getTypes());
    for (Value value : values)
      if (hasTangent(value))
        types.push_back(value.getType());
    return types;
  }

  /// `all` is laid out as by `withTangents`.
  void define(mlir::ValueRange values, mlir::ValueRange all) {
    copies.map(values, all);
    size_t next = values.size();
    for (Value value : values)
      if (hasTangent(value))
        tangents[value] = all[next++];
  }

  Error copyOps(mlir::Block &block) {
    for (Operation &op : block.without_terminator()) {
      if (isa<IfOp, RepeatOp>(op)) {
        TW_TRY(copyControl(&op));
        continue;
      }
      Operation *copy = builder.clone(op, copies);
      if (auto map = dyn_cast<MapOp>(op); map && hasTangent(map))
        tangents[map] = TW_TRY(tangentOf(map, cast<MapOp>(copy)));
    }
    return Error::success();
  }

  Formula tangentOf(MapOp map, MapOp copy) {
    std::optional<Formula> sum;
    for (auto [number, input] : llvm::enumerate(map.getInputs())) {
      if (!hasTangent(input))
        continue;
      Formula term = timesDerivative(graph, copy, number, Formula(graph, tangents.lookup(input)));
      sum = sum ? *sum + term : term;
    }
    return sum ? sum->to(dtypeOf(map)) : noGradient(map);
  }

  Error copyControl(Operation *op) {
    SmallVector<mlir::Type> types = typesWithTangents(op->getResults());
    auto branch = dyn_cast<IfOp>(op);
    Operation *copy =
        branch ? IfOp::create(builder, graph.node(), types, copies.lookup(branch.getCondition()))
                     .getOperation()
               : RepeatOp::create(builder, graph.node(), types,
                                  withTangents(op->getOperands(), op->getResults()));
    for (auto [from, to] : llvm::zip_equal(op->getRegions(), copy->getRegions())) {
      OpBuilder::InsertionGuard guard(builder);
      mlir::Block *block = builder.createBlock(&to);
      for (mlir::Type type : typesWithTangents(from.getArguments()))
        block->addArgument(type, graph.node());
      define(from.getArguments(), block->getArguments());
      TW_TRY(copyOps(from.front()));
      YieldOp::create(builder, graph.node(),
                      withTangents(from.front().back().getOperands(), op->getResults()));
    }
    define(op->getResults(), copy->getResults());
    return Error::success();
  }

  GraphBuilder &graph;
  OpBuilder &builder;
  mlir::Block &body;
  Value variable;
  llvm::DenseSet<Value> active;
  /// Both go by the values of the original function.
  mlir::IRMapping copies;
  llvm::DenseMap<Value, Value> tangents;
};

} // namespace

Expected<Value> derivativeOf(GraphBuilder &graph, ApplyOp op, unsigned operand) {
  Tangents tangents(graph, op, operand);
  if (tangents.isZero())
    return Value();
  mlir::Region function;
  TW_TRY(tangents.build(function));
  return graph.apply(function, llvm::to_vector_of<Value>(op.getInputs()));
}

} // namespace tw::gradient
