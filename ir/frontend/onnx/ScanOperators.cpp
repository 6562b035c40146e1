// Scan: a subgraph as the step of a loop.

#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/onnx/LoopBody.h"

namespace tw::onnx {
namespace {

/// The list `attribute`, which has a number for each of `count` tensors.
Expected<SmallVector<int64_t>> oneForEach(const Call &call, StringRef attribute, size_t count) {
  SmallVector<int64_t> numbers = call.integers(attribute, SmallVector<int64_t>(count, 0));
  if (numbers.size() != count)
    return invalid("needs {} numbers in {}, but has {}", count, attribute, numbers.size());
  return numbers;
}

Expected<Results> scan(const Call &call, ArrayRef<Value> inputs, StringRef directionsName) {
  const Block &body = call.node.blocks.front();
  int64_t count = call.integer("num_scan_inputs");
  if (count < 1 || count > std::ssize(inputs))
    return invalid("cannot scan {} of its {} inputs", count, inputs.size());
  ArrayRef<Value> states = inputs.drop_back(count);
  ArrayRef<Value> scanned = inputs.take_back(count);
  if (body.parameters.size() != inputs.size() || body.results.size() < states.size() ||
      body.results.size() != call.node.outputs.size())
    return invalid("needs a body with its inputs and outputs, and an output for each state");
  size_t stacks = body.results.size() - states.size();
  SmallVector<int64_t> axes = TW_TRY(oneForEach(call, "scan_input_axes", count));
  SmallVector<int64_t> directions = TW_TRY(oneForEach(call, directionsName, count));
  SmallVector<int64_t> stackAxes = TW_TRY(oneForEach(call, "scan_output_axes", stacks));
  SmallVector<int64_t> stackDirections = TW_TRY(oneForEach(call, "scan_output_directions", stacks));
  for (auto [axis, input] : llvm::zip_equal(axes, scanned))
    axis = TW_TRY(checkAxis(axis, typeOf(input).getRank()));
  Expr steps = shapeOf(scanned.front())[axes.front()];
  for (auto [axis, input] : llvm::zip_equal(axes, scanned))
    if (!call.graph.assume().equal(shapeOf(input)[axis], steps))
      return invalid("needs {} steps along axis {} of {}", steps.str(), axis, typeOf(input).str());

  auto step = [&](const Expr &counter,
                  ArrayRef<Value> carried) -> Expected<std::optional<GraphBuilder::Step>> {
    SmallVector<Value> arguments(carried);
    for (auto [input, axis, direction] : llvm::zip_equal(scanned, axes, directions))
      arguments.push_back(TW_TRY(
          Formula(call.graph, input).at(axis, direction == 0 ? counter : steps - 1 - counter)));
    std::optional<Results> results = TW_TRY(importStep(call, arguments));
    if (!results)
      return std::nullopt;
    return GraphBuilder::Step{{results->begin(), results->end() - stacks},
                              {results->end() - stacks, results->end()}};
  };
  auto turn = [&](const Expr &counter,
                  ArrayRef<Value> carried) -> Expected<std::optional<GraphBuilder::Turn>> {
    std::optional<GraphBuilder::Step> built = TW_TRY(step(counter, carried));
    return built ? std::optional(GraphBuilder::Turn{*built, steps - counter - 1}) : std::nullopt;
  };
  auto counted = llvm::expectedToOptional(importLoop(call, steps, states, step));
  std::optional<Results> results =
      counted ? std::move(*counted) : TW_TRY(importOpenLoop(call, steps, states, turn));
  if (!results)
    return passedOver(call);
  for (auto [stack, axis, direction] :
       llvm::zip_equal(llvm::drop_begin(*results, states.size()), stackAxes, stackDirections)) {
    Formula whole(call.graph, stack);
    stack = TW_TRY((direction == 0 ? whole : whole.reversed(0)).then(moveSteps, axis));
  }
  return std::move(*results);
}

Expected<Results> importScan(const Call &call) {
  return scan(call, call.inputs, "scan_input_directions");
}

/// In opset 8 each input has a batch axis that the body does not see, so each item is a loop.
Expected<Results> importBatchedScan(const Call &call) {
  constexpr int64_t mostItems = 256;
  if (call.input(0))
    return invalid("is not supported with sequence_lens; export with opset 9 or later");
  if (call.inputs.size() < 2)
    return invalid("needs an input to scan");
  ArrayRef<Value> inputs = ArrayRef(call.inputs).drop_front();
  for (Value input : inputs)
    if (!input || shapeOf(input).empty() ||
        !call.graph.assume().equal(shapeOf(input).front(), shapeOf(inputs.front()).front()))
      return invalid("needs the same batch axis in all its inputs");
  int64_t items = TW_TRY(demandSize(shapeOf(inputs.front()).front()));
  if (items < 1 || items > mostItems)
    return invalid("is not supported with a batch of {}; export with opset 9 or later", items);

  SmallVector<SmallVector<Formula, 1>, 0> parts(call.node.outputs.size());
  for (int64_t item : llvm::seq(items)) {
    SmallVector<Value> own;
    for (Value input : inputs)
      own.push_back(TW_TRY(Formula(call.graph, input).at(0, item)));
    Results results = TW_TRY(scan(call, own, "directions"));
    if (llvm::is_contained(results, Value()))
      return results;
    for (auto [part, result] : llvm::zip_equal(parts, results))
      part.push_back(Formula(call.graph, result).insertAxes(0));
  }
  SmallVector<Value> outputs;
  for (ArrayRef<Formula> part : parts)
    outputs.push_back(TW_TRY(Formula::concat(part, 0)));
  return Results(outputs);
}

} // namespace

std::vector<Operator> scanOperators() {
  AttributeRule body = required({"body", Attribute::Subgraph});
  AttributeRule count = required({"num_scan_inputs", Attribute::Int});
  Count many{1, Count::any};
  // In opset 8 the first input is optional, and `Count::any` would require every input.
  Count batched{0, 1 << 10};
  return {
      {"Scan", 8, batched, importBatchedScan, {body, count, {"directions", Attribute::Ints}}, many},
      {"Scan",
       9,
       many,
       importScan,
       {body,
        count,
        {"scan_input_axes", Attribute::Ints},
        {"scan_input_directions", Attribute::Ints},
        {"scan_output_axes", Attribute::Ints},
        {"scan_output_directions", Attribute::Ints}},
       many},
  };
}

} // namespace tw::onnx
