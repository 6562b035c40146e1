// Loop. It takes the first of these forms that fits:
//
//  1. A short loop unrolls.
//  2. A loop whose steps are alike and can be counted is a `tw.loop`. See CountedLoop.cpp.
//  3. A loop of a few dozen steps that are known unrolls, since its sizes are then fixed.
//  4. A loop whose values keep their ranks is a `tw.iterate`.
//  5. Any other loop unrolls once the inputs that decide its steps are known.

#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/onnx/Loop.h"
#include "ir/support/CancellationPoint.h"

#include "llvm/Support/SaveAndRestore.h"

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

std::optional<Expr> Loop::knownTruth(Value scalar) const {
  auto elements = llvm::expectedToOptional(call.graph.known().demandElements(scalar));
  return elements ? std::optional(elements->front()) : std::nullopt;
}

namespace {

/// The most steps that a loop unrolls to by choice, and where nothing else will do. Beyond the
/// second, compiling takes many seconds.
constexpr int64_t mediumLoop = 32;
constexpr int64_t longLoop = 1024;

Expected<Results> unroll(const Loop &loop, int64_t mostSteps) {
  const Call &call = loop.call;
  int64_t limit = TW_TRY(demandSize(loop.limit.value_or(beyondAnySize)));
  Loop::Step last{loop.condition, SmallVector<Value>(loop.initial), {}};
  SmallVector<Sequence, 1> scanned(call.node.outputs.size() - loop.initial.size());
  for (int64_t counter : llvm::seq(limit)) {
    if (TW_TRY(demandNumbers(call.graph, last.condition)).front() == 0)
      break;
    if (counter == mostSteps)
      return invalid("it has more than {} steps", mostSteps);
    std::optional<Loop::Step> step = TW_TRY(loop.step(counter, last.carried));
    if (!step)
      return passedOver(call);
    last = std::move(*step);
    for (auto [sequence, value] : llvm::zip_equal(scanned, last.scanned))
      sequence.items.push_back(value);
  }
  Results results(last.carried);
  for (const Sequence &sequence : scanned) {
    if (sequence.items.empty())
      return invalid("it has no step that would give the shapes of its scan outputs");
    results.push_back(TW_TRY(stackOf(call.graph, sequence)));
  }
  return results;
}

Expected<Results> importOpen(const Loop &loop) {
  const Call &call = loop.call;
  llvm::SaveAndRestore tentative(call.state->isTentative, true);
  auto goesOn = [&](Value condition, const Expr &steps) -> Expected<Expr> {
    Expr truth = TW_TRY(call.graph.measure(condition)).front();
    return loop.limit ? min(truth, max(*loop.limit - steps, 0)) : truth;
  };
  auto turn = [&](const Expr &counter,
                  ArrayRef<Value> carried) -> Expected<std::optional<GraphBuilder::Turn>> {
    std::optional<Loop::Step> step = TW_TRY(loop.step(counter, carried));
    if (!step)
      return std::nullopt;
    return GraphBuilder::Turn{{step->carried, step->scanned},
                              TW_TRY(goesOn(step->condition, counter + 1))};
  };
  return TW_TRY(importOpenLoop(call, TW_TRY(goesOn(loop.condition, 0)), loop.initial, turn))
      .value_or(passedOver(call));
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
  return call.graph.named(max(count, 0));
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

Expected<Results> importAnyForm(const Call &call) {
  Loop loop = TW_TRY(loopOf(call));
  Assumptions &assume = call.graph.assume();
  size_t guards = assume.size();
  // Gives nothing, and leaves no guard behind, if the form does not fit.
  auto attempt = [&]<typename T>(Expected<T> form) -> std::optional<Results> {
    if (form)
      return std::move(*form);
    llvm::consumeError(form.takeError());
    assume.truncate(guards);
    call.graph.setNode(call.node.name);
    return std::nullopt;
  };
  auto hasAtMost = [&](int64_t steps) {
    return loop.limit && loop.limit->asConstant() && provablyAtMost(*loop.limit, steps);
  };

  std::optional<Results> results;
  if (hasAtMost(shortLoop))
    results = attempt(unroll(loop, shortLoop));
  // A GPU's driver is given all the steps of a counted loop at once, so data must not count them.
  if (!results && !assume.data.areIn(loop.limit.value_or(0), DataSizes::PositivePart))
    results = attempt(importCounted(loop, /*leavesShort=*/!hasAtMost(shortLoop)));
  if (!results && (!loop.limit || hasAtMost(mediumLoop)))
    results = attempt(unroll(loop, mediumLoop));
  if (results)
    return std::move(*results);
  TW_TRY(checkNotCancelled());
  TW_TRY(call.graph.checkCanStep());

  Expected<Results> open = importOpen(loop);
  if (open)
    return open;
  assume.truncate(guards);
  call.graph.setNode(call.node.name);
  Expected<Results> unrolled = unroll(loop, longLoop);
  if (unrolled || unrolled.errorIsA<UnknownValue>()) {
    llvm::consumeError(open.takeError());
    return unrolled;
  }
  llvm::consumeError(unrolled.takeError());
  return open;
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
