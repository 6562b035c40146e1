// Takes a function's ops in order, and its branches and loops as they are written.

#include "ir/interpreter/RunFunction.h"

namespace tw::interpreter {

std::optional<Scalar> FunctionRunner::call(ApplyOp op, ArrayRef<Scalar> arguments) {
  failed = nullptr;
  std::optional<Scalars> yielded = run(op.getBody(), arguments);
  return yielded ? std::optional(yielded->front()) : std::nullopt;
}

std::optional<FunctionRunner::Scalars> FunctionRunner::run(mlir::Block &body,
                                                           ArrayRef<Scalar> arguments) {
  auto define = [&](mlir::ValueRange names, ArrayRef<Scalar> scalars) {
    for (auto [name, scalar] : llvm::zip_equal(names, scalars))
      values[name] = scalar;
  };
  auto operandsOf = [&](Operation &op) {
    return llvm::map_to_vector<4>(op.getOperands(), [&](Value name) { return values.at(name); });
  };
  define(body.getArguments(), arguments);
  for (Operation &op : body.without_terminator()) {
    std::optional<Scalars> given = results(&op, operandsOf(op));
    if (!given)
      return std::nullopt;
    define(op.getResults(), *given);
  }
  return operandsOf(body.back());
}

std::optional<FunctionRunner::Scalars> FunctionRunner::results(Operation *op, Scalars operands) {
  if (auto map = dyn_cast<MapOp>(op)) {
    if (std::optional<Scalar> value =
            apply(map.getFn(), operands, dtypeOf(map.getInputs().back()), dtypeOf(map)))
      return Scalars{*value};
    failed = op;
    return std::nullopt;
  }
  if (auto constant = dyn_cast<ConstantOp>(op))
    return Scalars{readScalar(dtypeOf(constant), constant.getBytes().data(), 0)};
  if (isa<WhileOp>(op))
    return operands.front().integer != 0 ? std::optional(Scalars()) : std::nullopt;
  if (isa<IfOp>(op))
    return run(op->getRegion(operands.front().integer != 0 ? 0 : 1).front(), {});
  while (std::optional<Scalars> next = run(cast<RepeatOp>(op).getBody(), operands))
    operands = std::move(*next);
  return failed ? std::nullopt : std::optional(std::move(operands));
}

} // namespace tw::interpreter
