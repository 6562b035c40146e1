// Loop. It takes the first of these forms that fits:
//
//  1. A short loop unrolls.
//  2. A loop whose steps are alike and can be counted is a `tw.loop`. See CountedLoop.cpp.
//  3. Any other loop unrolls, if need be once the inputs' sizes are known.
//
// What remains needs a loop that tests its condition at run time, and `importGeneral` refuses it.

#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/onnx/Loop.h"
#include "ir/support/CancellationPoint.h"

namespace tw::onnx {

static Expected<Value> scalarCondition(const Call &call, Value condition) {
  if (call.state->isContainer(condition) || dtypeOf(condition) != DType::Bool ||
      typeOf(condition).getNumElements() != 1)
    return invalid("needs one bool as its condition, not {}", call.state->describe(condition));
  return call.graph.reshape(condition, {});
}

Expected<std::optional<Loop::Step>> Loop::step(const Expr &counter, ArrayRef<Value> carried) const {
  // A step is taken only while the condition holds.
  ArrayRef<Expr> conditionShape = call.input(1) ? shapeOf(call.input(1)) : ArrayRef<Expr>();
  SmallVector<Value> arguments{TW_TRY(call.graph.iota(DType::I64, counter, {})),
                               TW_TRY(call.graph.iota(DType::Bool, 1, conditionShape))};
  llvm::append_range(arguments, carried);
  std::optional<Results> results = TW_TRY(importStep(call, arguments));
  if (!results)
    return std::nullopt;
  ArrayRef<Value> values = ArrayRef<Value>(*results).drop_front();
  for (Value value : values.drop_front(carried.size()))
    if (call.state->isContainer(value))
      return invalid("needs a tensor as a scan output, not {}", call.state->describe(value));
  return Step{TW_TRY(scalarCondition(call, results->front())),
              SmallVector<Value>(values.take_front(carried.size())),
              SmallVector<Value>(values.drop_front(carried.size()))};
}

Expected<Expr> Loop::truthOf(Value scalar) const {
  Value number = TW_TRY(call.graph.cast(scalar, DType::I64));
  return TW_TRY(call.graph.known().demandElements(number)).front();
}

namespace {

/// Whether `condition` holds, or nothing if that depends on data. Only inputs of a few integers are
/// asked for, since the model is compiled again for each of their values.
Expected<std::optional<bool>> decide(const Loop &loop, Value condition) {
  Expected<Expr> truth = loop.truthOf(condition);
  if (truth)
    return TW_TRY(demandSize(*truth)) != 0;
  mlir::Block &graph = *loop.call.graph.unchecked().getInsertionBlock();
  TW_TRY(llvm::handleErrors(
      truth.takeError(),
      [&](const UnknownValue &need) -> Error {
        bool isFewIntegers = llvm::all_of(need.inputs, [&](unsigned input) {
          return KnownValues::isTracked(typeOf(graph.getArgument(input)));
        });
        return isFewIntegers ? llvm::make_error<UnknownValue>(need) : Error(Error::success());
      },
      [](const CompileError &) {}));
  return std::nullopt;
}

/// Gives nothing, and sets `obstacle`, if the loop cannot be unrolled.
Expected<std::optional<Results>> unroll(const Loop &loop, std::string &obstacle) {
  const Call &call = loop.call;
  int64_t limit = TW_TRY(demandSize(loop.limit.value_or(beyondAnySize)));
  Loop::Step last{loop.condition, SmallVector<Value>(loop.initial), {}};
  SmallVector<Sequence, 1> scanned(call.node.outputs.size() - loop.initial.size());
  for (int64_t counter : llvm::seq(limit)) {
    std::optional<bool> holds = TW_TRY(decide(loop, last.condition));
    if (holds == false)
      break;
    if (!holds || counter == longLoop) {
      obstacle = holds ? fmt::format("it has more than {} steps", longLoop)
                       : "its condition depends on data";
      return std::nullopt;
    }
    std::optional<Loop::Step> step = TW_TRY(loop.step(counter, last.carried));
    if (!step)
      return passedOver(call);
    last = std::move(*step);
    for (auto [sequence, value] : llvm::zip_equal(scanned, last.scanned))
      sequence.items.push_back(value);
  }
  Results results(last.carried);
  for (const Sequence &sequence : scanned) {
    if (sequence.items.empty()) {
      obstacle = "it has no step that would give the shapes of its scan outputs";
      return std::nullopt;
    }
    results.push_back(TW_TRY(stackOf(call.graph, sequence)));
  }
  return results;
}

/// The trip count. Exporters write the largest integer for "none".
Expected<std::optional<Expr>> limitOf(const Call &call) {
  if (!call.input(0))
    return std::nullopt;
  if (call.state->isContainer(call.input(0)))
    return invalid("needs one integer for the trip count, not {}",
                   call.state->describe(call.input(0)));
  Expr count = TW_TRY(demandInteger(call.graph, call.input(0), "the trip count"));
  if (count == beyondAnySize)
    return std::nullopt;
  return max(count, 0);
}

Expected<Loop> loopOf(const Call &call) {
  const Block &body = call.node.blocks.front();
  ArrayRef<Value> initial =
      ArrayRef(call.inputs).drop_front(std::min<size_t>(call.inputs.size(), 2));
  size_t outputs = call.node.outputs.size();
  if (outputs < initial.size())
    return invalid("needs an output for each of its {} carried values, but has {}", initial.size(),
                   outputs);
  if (body.parameters.size() != initial.size() + 2 || body.results.size() != outputs + 1)
    return invalid("its body needs {} inputs and {} outputs, but has {} and {}", initial.size() + 2,
                   outputs + 1, body.parameters.size(), body.results.size());
  Value condition = TW_TRY(call.input(1) ? scalarCondition(call, call.input(1))
                                         : call.graph.iota(DType::Bool, 1, {}));
  return Loop{call, TW_TRY(limitOf(call)), condition, initial};
}

Expected<Results> importGeneral(StringRef whyNotUnrolled, StringRef whyNotCounted) {
  return invalid("is not supported: it cannot be unrolled, since {}; and it cannot be a counted "
                 "loop, since {}",
                 whyNotUnrolled, whyNotCounted);
}

Expected<Results> importAnyForm(const Call &call) {
  Loop loop = TW_TRY(loopOf(call));
  Assumptions &assume = call.graph.assume();
  size_t guards = assume.size();
  std::string whyNotUnrolled;
  bool isShort = loop.limit && loop.limit->asConstant() && provablyAtMost(*loop.limit, shortLoop);
  if (isShort) {
    Expected<std::optional<Results>> unrolled = unroll(loop, whyNotUnrolled);
    if (std::optional<Results> results = unrolled ? *unrolled : std::nullopt)
      return std::move(*results);
    // A counted loop may do without what unrolling needs to know.
    TW_TRY(llvm::handleErrors(unrolled.takeError(), [](const UnknownValue &) {}));
    assume.truncate(guards);
  }

  Expected<std::optional<Results>> counted = importCounted(loop, /*leavesShort=*/!isShort);
  if (std::optional<Results> results = counted ? *counted : std::nullopt)
    return std::move(*results);
  std::string whyNotCounted = counted ? "it is short" : takeError(counted.takeError()).text;
  TW_TRY(checkNotCancelled());
  assume.truncate(guards);

  if (std::optional<Results> unrolled = TW_TRY(unroll(loop, whyNotUnrolled)))
    return std::move(*unrolled);
  return importGeneral(whyNotUnrolled, whyNotCounted);
}

} // namespace

std::vector<Operator> loopOperators() {
  return {withContainers({"Loop",
                          firstOpset,
                          {0, Count::any, {0, 1}},
                          importAnyForm,
                          {required({"body", Attribute::Subgraph})},
                          {1, Count::any, {0}}})};
}

} // namespace tw::onnx
