// Builds a `tw.loop`. The ops of a step are first built in the graph like any others. Those that
// change from step to step then move into the loop, and the rest stay before it and run once.

#include "ir/frontend/builder/GraphBuilder.h"

#include "ir/dialect/Symbols.h"
#include "ir/frontend/builder/Captures.h"

#include "llvm/ADT/ScopeExit.h"

namespace tw {
namespace {

/// Moves those of `ops` that use `counter`, or a value of `body`, to its end.
void moveChanging(llvm::iterator_range<mlir::Block::iterator> ops, StringRef counter,
                  mlir::Block &body) {
  for (Operation &op : llvm::make_early_inc_range(ops))
    if (usesSymbol(&op, counter) || llvm::any_of(op.getOperands(), [&](Value operand) {
          return operand.getParentBlock() == &body;
        }))
      op.moveBefore(&body, body.end());
}

} // namespace

Expected<SmallVector<Value>> GraphBuilder::loop(const Expr &steps, ArrayRef<Value> initial,
                                                BuildStep buildStep) {
  if (std::exchange(isInLoop, true))
    return invalid("a loop inside a loop is not supported");
  std::string counter = "step";
  while (llvm::is_contained(graph.getSymbols(), counter) || assumptions.data.find(counter))
    counter += '_';

  // Whatever happens, this op takes what was built of the step, so no value is ever freed that
  // `knownValues` may have recorded. `finish` drops it.
  Location node = location;
  auto draft = LoopOp::create(builder, node, mlir::TypeRange(), counter, steps, mlir::ValueRange());
  mlir::Block &body = draft.getRegion().emplaceBlock();
  SmallVector<Value> operands(initial);
  for (Value value : initial)
    body.addArgument(value.getType(), node);
  auto stack = [&](Step &step) -> Error {
    for (Value value : step.stacked) {
      operands.push_back(
          TW_TRY(expand(scalar(dtypeOf(value), 0), joined({steps, shapeOf(value)}))));
      Value sofar = body.addArgument(operands.back().getType(), node);
      Value index = TW_TRY(iota(DType::I64, Expr::symbol(counter), {}));
      auto axes = llvm::to_vector(llvm::seq(GatherOp::indexed, typeOf(value).getRank()));
      step.carried.push_back(TW_TRY(scatter(std::nullopt, sofar, value, index, axes)));
    }
    return Error::success();
  };
  auto build = [&]() -> Expected<Step> {
    llvm::scope_exit close([&] {
      moveChanging({std::next(draft->getIterator()), draft->getBlock()->end()}, counter, body);
      // A move would make the graph forget the order of all its ops.
      draft->remove();
      builder.insert(draft);
      isInLoop = false;
    });
    Step step =
        TW_TRY(buildStep(Expr::symbol(counter), llvm::to_vector_of<Value>(body.getArguments())));
    for (auto [next, first] : llvm::zip_equal(step.carried, initial)) {
      if (dtypeOf(next) != dtypeOf(first) || !assumptions.sameShape(shapeOf(next), shapeOf(first)))
        return invalid("a step turns {} into {}", typeOf(first).str(), typeOf(next).str());
      next = TW_TRY(retype(next, shapeOf(first)));
    }
    TW_TRY(stack(step));
    return step;
  };
  Step step = TW_TRY(build());

  auto end = OpBuilder::atBlockEnd(&body);
  auto types = llvm::to_vector(YieldOp::create(end, node, step.carried).getOperandTypes());
  closeBodies(&body, operands);
  auto op = LoopOp::create(builder, node, types, counter, steps, operands);
  op.getRegion().takeBody(draft.getRegion());
  return llvm::to_vector_of<Value>(op.getResults());
}

} // namespace tw
