// The rule for `tw.loop`. One loop runs the steps again and stacks the values that each starts
// with. A second takes the steps last first: it computes each anew from those values, and sweeps
// it.

#include "ir/dialect/Symbols.h"
#include "ir/frontend/gradient/Gradient.h"
#include "ir/frontend/gradient/Sweep.h"

#include "mlir/IR/IRMapping.h"

namespace tw::gradient {
namespace {

class LoopRule {
public:
  LoopRule(Sweep &outer, LoopOp loop, ArrayRef<Value> cotangents)
      : outer(outer), graph(outer.graph), loop(loop), cotangents(cotangents),
        steps(loop.getSteps().isNonNegative() ? loop.getSteps() : max(loop.getSteps(), 0)) {
    for (mlir::BlockArgument carried : loop.getCarried())
      if (!isAccumulator(carried))
        states.push_back(carried.getArgNumber());
    floatStates = llvm::filter_to_vector(
        states, [&](unsigned number) { return isFloat(dtypeOf(loop.getResult(number))); });
  }

  Error run() {
    SmallVector<Value> varying = hoistInvariants();
    TW_TRY(recordStates());
    // Made only now, so that a step's sweep does not go on into the records.
    for (Value value : varying)
      invariants.map(value, parameters.emplace_back(variable(graph, invariants.lookup(value))));

    SmallVector<Value> initial;
    for (unsigned number : floatStates)
      initial.push_back(cotangents[number] ? cotangents[number]
                                           : TW_TRY(outer.zeros(typeOf(loop.getResult(number)))));
    for (Value parameter : parameters)
      initial.push_back(TW_TRY(outer.zeros(typeOf(parameter))));

    SmallVector<Value> totals;
    if (!initial.empty())
      totals = TW_TRY(graph.loop(steps, initial, [&](const Expr &counter, ArrayRef<Value> carried) {
        return stepBack(steps - 1 - counter, carried);
      }));
    for (auto [number, total] : llvm::zip(floatStates, totals))
      TW_TRY(outer.add(loop.getInputs()[number], outer.of(total)));
    for (auto [number, cotangent] : llvm::enumerate(cotangents))
      if (cotangent && !llvm::is_contained(states, number))
        TW_TRY(outer.add(loop.getInputs()[number], outer.of(cotangent)));

    auto ofReads =
        TW_TRY(gradients(graph, parameters, ArrayRef(totals).take_back(parameters.size()), reads));
    for (auto [read, cotangent] : llvm::zip_equal(reads, ofReads))
      TW_TRY(outer.add(read.getDefiningOp()->getOperand(0), outer.of(cotangent)));
    return Error::success();
  }

private:
  /// True of a carried value that steps only add to, or stack their results in. No step needs its
  /// contents, and its cotangent is the same at every step.
  bool isAccumulator(mlir::BlockArgument carried) {
    Value next = loop.getYield().getValues()[carried.getArgNumber()];
    if (!carried.hasOneUse() || !next.hasOneUse() || *carried.user_begin() != next.getDefiningOp())
      return false;
    auto scatter = next.getDefiningOp<ScatterOp>();
    if (!scatter)
      return definedByMap(next, Fn::Add);
    auto index = scatter.getIndices().front().getDefiningOp<IotaOp>();
    bool stacks = !scatter.getFn() && index && index.getValue().asSymbol() == loop.getCounter() &&
                  !outer.isActive(loop.getInputs()[carried.getArgNumber()]);
    return scatter.getData() == carried && (stacks || scatter.getFn() == Fn::Add);
  }

  /// Copies out of the loop what is the same at every step, so that it is differentiated once. It
  /// gives the active ones among those values that steps use.
  SmallVector<Value> hoistInvariants() {
    llvm::DenseSet<Value> changing(loop.getCarried().begin(), loop.getCarried().end());
    llvm::DenseSet<Value> active;
    for (auto [input, argument] :
         llvm::drop_begin(llvm::zip_equal(loop.getInputs(), loop.getBody().getArguments()),
                          loop.getNumResults())) {
      bool isActive = outer.isActive(input) && isFloat(dtypeOf(input));
      invariants.map(Value(argument),
                     isActive ? reads.emplace_back(variable(graph, input)) : input);
      if (isActive)
        active.insert(argument);
    }
    llvm::SetVector<Value> used;
    for (Operation &op : loop.getBody()) {
      auto usesAny = [&](const llvm::DenseSet<Value> &values) {
        return llvm::any_of(op.getOperands(),
                            [&](Value operand) { return values.contains(operand); });
      };
      if (isa<YieldOp>(op) || usesSymbol(&op, loop.getCounter()) || usesAny(changing)) {
        stepOps.push_back(&op);
        changing.insert_range(op.getResults());
        used.insert_range(op.getOperands());
        continue;
      }
      graph.unchecked().clone(op, invariants);
      if (usesAny(active))
        active.insert_range(op.getResults());
    }
    stepOps.pop_back();
    return llvm::filter_to_vector(
        used, [&](Value value) { return active.contains(value) && isFloat(dtypeOf(value)); });
  }

  /// Builds step number `step` from the values of the states, and gives all that it yields. The
  /// accumulators come out wrong, and are only there to be differentiated.
  SmallVector<Value> replay(const Expr &step, ArrayRef<Value> values) {
    mlir::IRMapping copies = invariants;
    copies.map(loop.getCarried(), loop.getInitial());
    for (auto [number, value] : llvm::zip_equal(states, values))
      copies.map(Value(loop.getCarried()[number]), value);
    auto atStep = [&](const Expr &expr) {
      return expr.rewrite([&](const Expr::Atom &atom) {
        bool isCounter = atom.kind == Expr::Atom::Symbol && atom.name == loop.getCounter();
        return isCounter ? std::optional(step) : std::nullopt;
      });
    };
    for (Operation *op : stepOps) {
      Operation *copy = graph.unchecked().clone(*op, copies);
      if (auto iota = dyn_cast<IotaOp>(copy))
        iota.setValueAttr(ExprAttr::get(op->getContext(), atStep(iota.getValue())));
      if (auto slice = dyn_cast<SliceOp>(copy))
        slice.setStartsAttr(
            ExprsAttr::get(op->getContext(), llvm::map_to_vector<4>(slice.getStarts(), atStep)));
    }
    return llvm::map_to_vector(loop.getYield().getValues(),
                               [&](Value value) { return copies.lookup(value); });
  }

  Error recordStates() {
    if (states.empty())
      return Error::success();
    auto statesAmong = [&](mlir::ValueRange values) {
      return llvm::map_to_vector(states, [&](unsigned number) { return values[number]; });
    };
    SmallVector<Value> results = TW_TRY(graph.loop(
        steps, statesAmong(loop.getInputs()), [&](const Expr &counter, ArrayRef<Value> carried) {
          return GraphBuilder::Step{statesAmong(replay(counter, carried)),
                                    SmallVector<Value>(carried)};
        }));
    records.assign(results.begin() + std::ssize(states), results.end());
    return Error::success();
  }

  /// `carried` has the cotangents of the float states after the step, and then the parameters'.
  Expected<GraphBuilder::Step> stepBack(const Expr &step, ArrayRef<Value> carried) {
    SmallVector<Value> values;
    SmallVector<Value> roots;
    for (Value record : records) {
      Value given = TW_TRY(outer.of(record).at(0, step));
      values.push_back(given);
      if (isFloat(dtypeOf(given)))
        roots.push_back(given);
    }
    SmallVector<Value> yielded = replay(step, values);
    roots.append(parameters);

    Sweep sweep(graph, roots, yielded);
    for (auto [parameter, sofar] : llvm::zip(llvm::reverse(parameters), llvm::reverse(carried)))
      TW_TRY(sweep.add(parameter, sweep.of(sofar)));
    for (auto [number, cotangent] : llvm::zip(floatStates, carried))
      TW_TRY(sweep.add(yielded[number], sweep.of(cotangent)));
    for (auto [number, cotangent] : llvm::enumerate(cotangents))
      if (cotangent && !llvm::is_contained(states, number))
        TW_TRY(sweep.add(yielded[number], sweep.of(cotangent)));
    return GraphBuilder::Step{TW_TRY(sweep.run()), {}};
  }

  Sweep &outer;
  GraphBuilder &graph;
  LoopOp loop;
  ArrayRef<Value> cotangents;
  Expr steps;
  /// The numbers of the carried values that are not accumulators.
  SmallVector<unsigned> states, floatStates;
  /// For each state, its value at the start of each step.
  SmallVector<Value> records;
  /// The ops that differ from step to step, and the copies of all other values of the body.
  SmallVector<Operation *> stepOps;
  mlir::IRMapping invariants;
  /// Variables for the active values that the loop reads, and for what its steps use of those.
  SmallVector<Value> reads, parameters;
};

} // namespace

Error pullBack(Sweep &sweep, LoopOp op, ArrayRef<Value> cotangents) {
  return LoopRule(sweep, op, cotangents).run();
}

} // namespace tw::gradient
