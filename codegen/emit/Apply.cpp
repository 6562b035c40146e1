// Lanes part ways by a mask. A branch runs if any lane takes it, a loop goes on while any lane is
// in it, and each lane keeps the values of its own path.

#include "codegen/emit/Apply.h"

#include "codegen/emit/Scalars.h"
#include "ir/dialect/FunctionBodies.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace tw::emit {
namespace {

/// Computing this many maps for nothing costs about as much as one mispredicted jump over them.
constexpr size_t shortBranch = 12;

/// A poll costs about as much as ten steps of a short loop, and this many take microseconds.
constexpr int64_t stepsPerPoll = 4096;

class FunctionEmitter {
public:
  FunctionEmitter(const Frame &frame, int64_t lanes)
      : frame(frame), e(frame.emitter), lanes(lanes), stepsLeft(e.constant(stepsPerPoll)) {}

  Val call(mlir::Block &body, ArrayRef<Val> arguments, Val mask) {
    for (auto [name, argument] : llvm::zip_equal(body.getArguments(), arguments))
      values[name] = argument;
    run(body.without_terminator(), mask ? mask : e.constant(1, DType::Bool));
    return values.lookup(body.back().getOperand(0));
  }

private:
  using Ops = llvm::iterator_range<mlir::Block::iterator>;

  void run(Ops ops, Val live) {
    for (Operation &op : ops)
      llvm::TypeSwitch<Operation *>(&op)
          .Case(
              [&](ConstantOp op) { values[op] = e.constantFromBytes(op.getBytes(), dtypeOf(op)); })
          .Case<MapOp, IfOp, RepeatOp>([&](auto op) { emit(op, live); });
  }

  void emit(MapOp op, Val live) {
    auto operands = llvm::map_to_vector(op.getInputs(), [&](Value input) {
      return convert(values.lookup(input), arithmeticTypeOf(dtypeOf(input)));
    });
    if (frame.canFail(op))
      frame.reportFault(op, eq(operands[1], 0) & live);
    DType computed = op.getFn() == Fn::Cast ? dtypeOf(op) : arithmeticTypeOf(dtypeOf(op));
    Val result = convert(applyFn(op.getFn(), operands, computed), dtypeOf(op));
    values[op] = result;
  }

  void emit(IfOp op, Val live) {
    auto results = llvm::map_to_vector(
        op.getResults(), [&](Value result) { return Var(e.constant(0, dtypeOf(result), lanes)); });
    Val condition = values.lookup(op.getCondition());
    for (auto [region, side] :
         llvm::zip_equal(op->getRegions(), std::array{condition, ~condition})) {
      mlir::Block &body = region.front();
      Val taken = side & live;
      auto take = [&] {
        run(body.without_terminator(), taken);
        assign(results, body.back().getOperands(), side);
      };
      if (body.getOperations().size() <= shortBranch && llvm::all_of(body, [](Operation &inner) {
            return !isPartial(&inner) && !isa<IfOp>(inner);
          }))
        take();
      else
        e.when(anyLane(taken), take);
    }
    define(op.getResults(), results);
  }

  /// A lane that has left keeps its results apart and goes on with whatever it computes, so that no
  /// step has to wait for the test of the one before.
  void emit(RepeatOp op, Val live) {
    auto startingValues = [&] {
      return llvm::map_to_vector(op.getInitial(), [&](Value initial) {
        return Var(broadcast(values.lookup(initial), lanes));
      });
    };
    auto carried = startingValues();
    auto results = startingValues();
    mlir::Block &body = op.getBody();
    WhileOp test = *body.getOps<WhileOp>().begin();
    Var inside(broadcast(live, lanes));
    // The whole step is the loop's condition, since its second half uses values of the first.
    auto step = [&] {
      define(body.getArguments(), carried);
      assign(results, body.getArguments(), inside.get());
      run({body.begin(), test->getIterator()}, inside.get());
      Val staying = inside.get() & values.lookup(test.getCondition());
      inside.set(staying);
      Val goesOn = anyLane(staying);
      auto finishStep = [&] {
        run({std::next(test->getIterator()), body.back().getIterator()}, staying);
        for (auto [variable, next] : llvm::zip_equal(carried, body.back().getOperands()))
          variable.set(values.lookup(next));
      };
      // Unless LLVM knows that nothing reads them after the last step, a loop with two exits makes
      // the carried values wait for the test.
      auto forget = [&] {
        for (const Var &variable : carried) {
          Val last = variable.get();
          variable.set(
              Val(e, e.create<mlir::LLVM::PoisonOp>(last.value().getType()), last.dtype()));
        }
      };
      if (canPoll())
        e.when(goesOn, finishStep, forget);
      else
        e.when(goesOn, finishStep);
      return goesOn;
    };
    if (canPoll())
      loopUntilCancelled(step);
    else
      e.loopWhile(step, [] {});
    define(op.getResults(), results);
  }

  /// A GPU's kernel cannot call the runtime.
  bool canPoll() const { return !e.conventions.splitsVectors; }

  /// The user's loop may never end, so on a CPU it polls the runtime. The call lies outside the
  /// inner loop, which can then keep its values in registers.
  void loopUntilCancelled(llvm::function_ref<Val()> step) {
    Var isUnfinished(e.constant(1, DType::Bool));
    auto countedStep = [&] {
      isUnfinished.set(step());
      stepsLeft.set(stepsLeft.get() - 1);
      return isUnfinished.get() & (stepsLeft.get() > 0);
    };
    auto stepsAndPoll = [&] {
      e.loopWhile(countedStep, [] {});
      // Once the run has failed the count stays at zero, which ends the enclosing loops too.
      e.when(isUnfinished.get(),
             [&] { stepsLeft.set(select(frame.mayGoOn(), e.constant(stepsPerPoll), 0)); });
      return isUnfinished.get() & (stepsLeft.get() > 0);
    };
    e.loopWhile(stepsAndPoll, [] {});
  }

  void assign(ArrayRef<Var> variables, mlir::ValueRange names, Val mask) {
    for (auto [variable, name] : llvm::zip_equal(variables, names))
      variable.set(select(mask, values.lookup(name), variable.get()));
  }

  void define(mlir::ValueRange names, ArrayRef<Var> variables) {
    for (auto [name, variable] : llvm::zip_equal(names, variables))
      values[name] = variable.get();
  }

  const Frame &frame;
  Emitter &e;
  int64_t lanes;
  /// Until the next poll, in all of the function's loops together.
  Var stepsLeft;
  llvm::DenseMap<Value, Val> values;
};

} // namespace

Val applyFunction(const Frame &frame, ApplyOp op, ArrayRef<Val> arguments, Val mask) {
  int64_t lanes = std::ranges::max(llvm::map_to_vector(arguments, std::mem_fn(&Val::lanes)));
  return broadcast(
      FunctionEmitter(frame, lanes).call(op.getBody(), arguments, lanes > 1 ? mask : Val()), lanes);
}

} // namespace tw::emit
