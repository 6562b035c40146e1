// A branch or a loop is at first a draft: one op whose operands are all that it uses. Each op of a
// function then goes into the innermost body that holds all its uses, except that it never enters
// a loop which was begun after it.

#include "ir/frontend/builder/ScalarFunctions.h"

#include "mlir/IR/IRMapping.h"

#include <deque>

namespace tw {
namespace {

/// A stand-in has no operands. A branch has its condition and then the two sides. A loop has its
/// condition, and then the initial values, the next values and the stand-ins.
struct Draft {
  static SmallVector<Value> create(GraphBuilder &graph, mlir::TypeRange types, Value condition,
                                   ArrayRef<ArrayRef<Value>> lists) {
    SmallVector<Value> operands;
    if (condition)
      operands.push_back(condition);
    for (ArrayRef<Value> list : lists)
      llvm::append_range(operands, list);
    return mlir::UnrealizedConversionCastOp::create(graph.unchecked(), graph.node(), types,
                                                    operands)
        .getResults();
  }

  unsigned numLists() const { return (op->getNumOperands() - 1) / op->getNumResults(); }
  bool isLoop() const { return numLists() == 3; }
  Value condition() const { return op->getOperand(0); }
  mlir::OperandRange list(unsigned number) const {
    return op->getOperands().slice(1 + number * op->getNumResults(), op->getNumResults());
  }

  Operation *op;
};

bool isStandIn(Value value) {
  Operation *op = value.getDefiningOp();
  return op && isDraft(op) && op->getNumOperands() == 0;
}

Operation *earliest(mlir::ValueRange standIns) {
  return (*llvm::min_element(standIns,
                             [](Value lhs, Value rhs) {
                               return lhs.getDefiningOp()->isBeforeInBlock(rhs.getDefiningOp());
                             }))
      .getDefiningOp();
}

Error checkStandIns(ArrayRef<Value> standIns, ArrayRef<Value> values) {
  llvm::DenseSet<Value> distinct(standIns.begin(), standIns.end());
  if (standIns.empty() || !llvm::all_of(standIns, isStandIn) || distinct.size() != standIns.size())
    return invalid("needs one or more elements, all different, that stand for its values");
  for (auto [element, value] : llvm::zip_equal(standIns, values))
    if (dtypeOf(element) != dtypeOf(value))
      return invalid("an element of {} cannot stand for {}", nameOf(dtypeOf(element)),
                     typeOf(value).str());
  return Error::success();
}

Error checkScalars(Value condition, ArrayRef<Value> first, ArrayRef<Value> second) {
  if (dtypeOf(condition) != DType::Bool || !shapeOf(condition).empty())
    return invalid("needs a bool scalar as its condition, not {}", typeOf(condition).str());
  for (auto [one, other] : llvm::zip_equal(first, second))
    if (one.getType() != other.getType() || !shapeOf(one).empty())
      return invalid("needs scalars of one type, not {} and {}", typeOf(one).str(),
                     typeOf(other).str());
  return Error::success();
}

/// A function's body, a side of a branch, or a half of a loop's step.
struct Scope {
  bool contains(const Scope *other) const {
    return other && (other == this || contains(other->parent));
  }

  Scope *parent = nullptr;
  /// For the first half of a step, which holds the second: the loop's first stand-in.
  Operation *loopStart = nullptr;
  /// Last first.
  SmallVector<Operation *> ops = {}; // NOLINT(readability-redundant-member-init)
};

class Outliner {
public:
  Outliner(GraphBuilder &graph, ArrayRef<Value> parameters)
      : graph(graph), builder(graph.unchecked().getContext()), parameters(parameters),
        start(earliest(parameters)) {}

  Expected<Value> apply(SmallVector<Value> operands, Value result) {
    Scope &top = scopes.emplace_back();
    use(result, &top);
    llvm::DenseSet<Operation *> dependent = findDependent();
    for (Operation &op : llvm::reverse(opsSinceStart()))
      TW_TRY(place(&op, dependent.contains(&op)));

    mlir::Region function;
    mlir::Block *body = builder.createBlock(&function);
    for (Value parameter : parameters)
      copies.map(parameter, body->addArgument(parameter.getType(), graph.node()));
    for (Value value : used.keys()) {
      if (copies.contains(value) || placed.contains(value.getDefiningOp()))
        continue;
      if (value.getDefiningOp<ConstantOp>()) {
        builder.clone(*value.getDefiningOp(), copies);
        continue;
      }
      operands.push_back(value);
      copies.map(value, body->addArgument(value.getType(), graph.node()));
    }
    emit(top);
    YieldOp::create(builder, graph.node(), copies.lookup(result));
    return graph.apply(function, operands);
  }

private:
  llvm::iterator_range<mlir::Block::iterator> opsSinceStart() const {
    return {start->getIterator(), start->getBlock()->end()};
  }

  llvm::DenseSet<Operation *> findDependent() const {
    llvm::DenseSet<Operation *> dependent;
    for (Operation &op : opsSinceStart())
      if (isDraft(&op) || llvm::any_of(op.getOperands(), [&](Value operand) {
            return dependent.contains(operand.getDefiningOp());
          }))
        dependent.insert(&op);
    return dependent;
  }

  static Scope *around(Scope *one, const Scope *other) {
    while (one && other && !one->contains(other))
      one = one->parent;
    return one;
  }

  void use(mlir::ValueRange values, Scope *scope) {
    for (Value value : values) {
      Scope *&sofar = used[value];
      sofar = around(scope, sofar);
    }
  }

  /// All the users of `op` have been placed.
  Error place(Operation *op, bool isDependent) {
    Scope *scope = nullptr;
    for (Value result : op->getResults())
      if (Scope *user = used.lookup(result))
        scope = around(user, scope);
    if (!scope || llvm::is_contained(parameters, op->getResult(0)))
      return Error::success();
    if (isStandIn(op->getResult(0))) {
      placed.insert(op);
      Scope *step = steps.lookup(op);
      return step && step->contains(scope)
                 ? Error::success()
                 : invalid("uses an element outside the function or the loop that it belongs to");
    }
    bool isScalar = isDraft(op) || (isa<MapOp, ApplyOp>(op) && shapeOf(op->getResult(0)).empty());
    if (!isScalar && isDependent)
      return invalid("a function of scalars can only compute scalars from scalars, which node "
                     "\"{}\" does not",
                     llvm::join(sourceNodes(op->getLoc()), ", "));
    if (!isScalar)
      return Error::success();

    for (Scope *outer = scope; outer; outer = outer->parent)
      if (outer->loopStart && op->isBeforeInBlock(outer->loopStart))
        scope = outer->parent;
    scope->ops.push_back(op);
    placed.insert(op);
    if (isDraft(op))
      open(Draft{op}, scope);
    else
      use(op->getOperands(), scope);
    return Error::success();
  }

  void open(Draft draft, Scope *scope) {
    bool isLoop = draft.isLoop();
    Scope *first = &scopes.emplace_back(Scope{scope, isLoop ? earliest(draft.list(2)) : nullptr});
    Scope *second = &scopes.emplace_back(Scope{isLoop ? first : scope});
    halves[draft.op] = {first, second};
    use(draft.condition(), isLoop ? first : scope);
    use(draft.list(0), isLoop ? scope : first);
    use(draft.list(1), second);
    if (isLoop)
      for (Value carried : draft.list(2))
        steps[carried.getDefiningOp()] = first;
  }

  SmallVector<Value> copiesOf(mlir::ValueRange values) const {
    return llvm::map_to_vector(values, [&](Value value) { return copies.lookup(value); });
  }

  void emit(const Scope &scope) {
    for (Operation *op : llvm::reverse(scope.ops)) {
      if (auto call = dyn_cast<ApplyOp>(op))
        emitInline(call);
      else if (!isDraft(op))
        builder.clone(*op, copies);
      else
        copies.map(op->getResults(),
                   (Draft{op}.isLoop() ? emitLoop({op}) : emitBranch({op}))->getResults());
    }
  }

  void emitInline(ApplyOp call) {
    copies.map(call.getBody().getArguments(), copiesOf(call.getInputs()));
    for (Operation &op : call.getBody().without_terminator())
      builder.clone(op, copies);
    copies.map(Value(call), copies.lookup(call.getBody().back().getOperand(0)));
  }

  Operation *emitBranch(Draft draft) {
    auto op = IfOp::create(builder, graph.node(), draft.op->getResultTypes(),
                           copies.lookup(draft.condition()));
    OpBuilder::InsertionGuard guard(builder);
    for (unsigned side : {0, 1}) {
      builder.createBlock(&op->getRegion(side));
      emit(*halves.at(draft.op)[side]);
      YieldOp::create(builder, graph.node(), copiesOf(draft.list(side)));
    }
    return op;
  }

  Operation *emitLoop(Draft draft) {
    auto op = RepeatOp::create(builder, graph.node(), draft.op->getResultTypes(),
                               copiesOf(draft.list(0)));
    OpBuilder::InsertionGuard guard(builder);
    mlir::Block *body = builder.createBlock(&op.getRegion());
    for (Value carried : draft.list(2))
      copies.map(carried, body->addArgument(carried.getType(), graph.node()));
    emit(*halves.at(draft.op)[0]);
    WhileOp::create(builder, graph.node(), copies.lookup(draft.condition()));
    emit(*halves.at(draft.op)[1]);
    YieldOp::create(builder, graph.node(), copiesOf(draft.list(1)));
    return op;
  }

  GraphBuilder &graph;
  OpBuilder builder;
  ArrayRef<Value> parameters;
  Operation *start;
  std::deque<Scope> scopes;
  /// The innermost scope around all uses of each value. A value whose op is not `placed` becomes a
  /// further operand.
  llvm::MapVector<Value, Scope *> used;
  llvm::DenseSet<Operation *> placed;
  llvm::DenseMap<Operation *, std::array<Scope *, 2>> halves;
  /// Where each stand-in of a loop may be used.
  llvm::DenseMap<Operation *, Scope *> steps;
  mlir::IRMapping copies;
};

} // namespace

Value standIn(GraphBuilder &graph, DType dtype) {
  return Draft::create(graph, TensorType::get(graph.node().getContext(), dtype, {}), {}, {})
      .front();
}

Expected<SmallVector<Value>> scalarBranch(GraphBuilder &graph, Value condition,
                                          ArrayRef<Value> ifTrue, ArrayRef<Value> ifFalse) {
  TW_TRY(checkScalars(condition, ifTrue, ifFalse));
  if (ifTrue.empty())
    return SmallVector<Value>();
  return Draft::create(graph, mlir::ValueRange(ifTrue).getTypes(), condition, {ifTrue, ifFalse});
}

Expected<SmallVector<Value>> scalarLoop(GraphBuilder &graph, ArrayRef<Value> carried,
                                        ArrayRef<Value> initial, Value condition,
                                        ArrayRef<Value> next) {
  TW_TRY(checkScalars(condition, initial, next));
  TW_TRY(checkStandIns(carried, initial));
  return Draft::create(graph, mlir::ValueRange(next).getTypes(), condition,
                       {initial, next, carried});
}

Expected<Value> applyAtEachPosition(GraphBuilder &graph, ArrayRef<Value> parameters,
                                    ArrayRef<Value> operands, Value result) {
  TW_TRY(checkStandIns(parameters, operands));
  if (!shapeOf(result).empty())
    return invalid("a function of scalars must give a scalar, not {}", typeOf(result).str());
  return Outliner(graph, parameters).apply(SmallVector<Value>(operands), result);
}

} // namespace tw
