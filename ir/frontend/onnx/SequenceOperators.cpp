// Sequences, which exist only while importing. See ImportState.h.

#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/builder/Indexing.h"
#include "ir/frontend/builder/Selection.h"
#include "ir/frontend/onnx/ImportState.h"
#include "ir/frontend/onnx/LoopBody.h"

namespace tw::onnx {
namespace {

/// Up to this length a sequence is a list, whose tensors fuse with their users one by one. It
/// covers the heads of an attention and the gates of a cell.
constexpr int64_t longestList = 64;

bool isShort(const Expr &length) { return provablyAtMost(length, longestList); }

Expected<Sequence> sequenceInput(const Call &call, size_t number = 0) {
  std::optional<Sequence> sequence = call.state->sequence(call.input(number));
  if (!sequence)
    return invalid("needs a sequence as input {}, not {}", number,
                   call.state->describe(call.input(number)));
  if (sequence->earlier)
    return invalid("reads a sequence that the loop carries");
  return std::move(*sequence);
}

Expected<Value> tensorInput(const Call &call, size_t number) {
  if (call.state->isContainer(call.input(number)))
    return invalid("needs a tensor as input {}, not {}", number,
                   call.state->describe(call.input(number)));
  return call.input(number);
}

Error checkOneType(const Sequence &sequence, Value tensor) {
  Value other = sequence.items.empty() ? sequence.stack : sequence.items.front();
  if (other && dtypeOf(other) != dtypeOf(tensor))
    return invalid("needs one element type, not {} and {}", nameOf(dtypeOf(other)),
                   nameOf(dtypeOf(tensor)));
  return Error::success();
}

/// Input `number` as a position from the front of `sequence`, with `room` tensors from there on.
Expected<Expr> positionIn(const Call &call, const Sequence &sequence, size_t number, int64_t room) {
  Assumptions &assume = call.graph.assume();
  Expr length = sequence.length();
  Expr given = length - room;
  if (call.input(number))
    given = TW_TRY(demandInteger(call.graph, TW_TRY(tensorInput(call, number)), "the position"));
  Expr position = call.input(number) ? assume.fromEnd(given, length) : given;
  if (!assume.atMost(0, position) || !assume.atMost(position + room, length))
    return invalid("position {} is out of range for a sequence of {} tensors", given.str(),
                   length.str());
  return position;
}

/// `sequence` with `inserted` in place of `erased` tensors, at the position in input `number`.
Expected<Value> splice(const Call &call, const Sequence &sequence, size_t number, int64_t erased,
                       const Sequence &inserted) {
  Expr position = TW_TRY(positionIn(call, sequence, number, erased));
  Sequence before = TW_TRY(partOf(call.graph, sequence, 0, position));
  Sequence after = TW_TRY(partOf(call.graph, sequence, position + erased, sequence.length()));
  return call.state->add(TW_TRY(chained(call.graph, {before, inserted, after})));
}

/// This is SequenceEmpty too, whose type is that of the first tensor to be inserted.
Expected<Value> importConstruct(const Call &call) {
  Sequence sequence{call.inputs};
  for (Value item : call.inputs)
    TW_TRY(checkOneType(sequence, item));
  return call.state->add(sequence);
}

Expected<Value> importInsert(const Call &call) {
  Value tensor = TW_TRY(tensorInput(call, 1));
  if (std::optional<Sequence> carried = call.state->sequence(call.input(0));
      carried && carried->earlier && !call.input(2)) {
    carried->items.push_back(tensor);
    return call.state->add(carried);
  }
  Sequence sequence = TW_TRY(sequenceInput(call));
  TW_TRY(checkOneType(sequence, tensor));
  return splice(call, sequence, 2, 0, {{tensor}});
}

Expected<Value> importErase(const Call &call) {
  return splice(call, TW_TRY(sequenceInput(call)), 1, 1, {});
}

Expected<Value> importAt(const Call &call) {
  GraphBuilder &graph = call.graph;
  Sequence sequence = TW_TRY(sequenceInput(call));
  Value index = TW_TRY(tensorInput(call, 1));
  // In a stack the position is only an index, which may come from data.
  std::optional<KnownValues::Elements> known = graph.known().lookup(index);
  bool isConstant = known && llvm::all_of(*known, std::mem_fn(&Expr::asConstant));
  auto rankOf = [](Value item) { return shapeOf(item).size(); };
  if (sequence.stack || (!isConstant && !sequence.items.empty() &&
                         llvm::all_equal(llvm::map_range(sequence.items, rankOf))))
    return itemAt(graph, sequence, index);
  return sequence.items[TW_TRY(demandSize(TW_TRY(positionIn(call, sequence, 1, 1))))];
}

Expected<Value> importLength(const Call &call) {
  return call.graph.iota(DType::I64, TW_TRY(sequenceInput(call)).length(), {});
}

/// Parts of `lengths` from `starts`, none of which is longer than `widest`.
Expected<Sequence> splitUnevenly(const Call &call, int64_t axis, const Formula &starts,
                                 const Formula &lengths, const Expr &widest) {
  Formula index = min(starts.insertAxes(1) + positions(call.graph, widest), call.shape()[axis] - 1);
  auto order = llvm::to_vector(llvm::seq(call.rank() + 1));
  std::rotate(order.begin(), order.begin() + axis, order.begin() + axis + 1);
  Sequence sequence{.stack = TW_TRY(call.operand(0).take(index, axis).transpose(order))};
  sequence.extents.resize(call.rank());
  sequence.extents[axis] = TW_TRY(lengths);
  return sequence;
}

/// The last part may turn out to be short.
Expected<Sequence> splitBySize(const Call &call, int64_t axis, const Expr &size) {
  const Expr &total = call.shape()[axis];
  Formula starts = positions(call.graph, call.graph.named(ceilDiv(total, size))) * size;
  return splitUnevenly(call, axis, starts, min(total - starts, size), size);
}

/// For lengths whose number is not fixed.
Expected<Sequence> splitByLengths(const Call &call, int64_t axis) {
  GraphBuilder &graph = call.graph;
  Formula lengths = call.operand(1).to(DType::I64);
  const Expr &total = call.shape()[axis];
  Formula isValid = (lengths.sum(0) == total) & (lengths.reduce(Fn::Min, 0) >= 0);
  TW_TRY(require(graph, isValid, "lengths that are not negative, and add up to the axis"));
  Expr widest = TW_TRY(countIn(graph, max(lengths.reduce(Fn::Max, 0), 0)));
  Formula starts = lengths.then(&GraphBuilder::scan, Fn::Add, 0, /*isExclusive=*/true);
  return splitUnevenly(call, axis, starts, lengths, widest);
}

Expected<Value> importSplit(const Call &call) {
  GraphBuilder &graph = call.graph;
  Value input = call.input(0);
  int64_t axis = TW_TRY(call.axis());
  Value lengths = call.input(1);
  bool isList = lengths && typeOf(lengths).getRank() > 0;
  bool isOpen = isList && typeOf(lengths).getRank() == 1 && !typeOf(lengths).getStaticShape();
  // PyTorch's `repeat_interleave` splits by a list of ones.
  bool areOnes = isOpen && splatOf(lengths) == 1 &&
                 graph.assume().equal(shapeOf(lengths).front(), call.shape()[axis]);
  if (isOpen && !areOnes)
    return call.state->add(TW_TRY(splitByLengths(call, axis)));
  Shape sizes = areOnes ? Shape{1} : TW_TRY(call.list("split", 1, Expr(1)));
  if (isList && !areOnes)
    return call.state->add(Sequence{TW_TRY(split(graph, input, axis, sizes))});

  // The parts have one size, except that the last may be short.
  Expr size = saturate(sizes.front());
  if (!graph.assume().atMost(1, size))
    return invalid("cannot split into parts of size {}", size.str());
  Expr total = call.shape()[axis];
  Expr count = floorDiv(total, size);
  if (count * size != total && !(total.asConstant() && size.asConstant()))
    return call.state->add(TW_TRY(splitBySize(call, axis, TW_TRY(graph.asSize(size)))));
  Sequence sequence;
  if (count != 0) {
    Shape shape(call.shape());
    shape[axis] = count;
    // PyTorch's `unbind` gives a split of 1, and relies on ONNX Runtime to drop the axis.
    if (isList || size != 1 || call.flag("keepdims", true))
      shape.insert(shape.begin() + axis + 1, size);
    auto order = llvm::to_vector(llvm::seq(std::ssize(shape)));
    std::rotate(order.begin(), order.begin() + axis, order.begin() + axis + 1);
    sequence.stack =
        TW_TRY(call.operand(0).slice(axis, 0, count * size).reshape(shape).transpose(order));
  }
  bool hasRest = total.asConstant() && count * size != total;
  if (hasRest || (count.asConstant() && isShort(count)))
    sequence = {TW_TRY(itemsOf(graph, sequence))};
  if (hasRest)
    sequence.items.push_back(
        TW_TRY(call.operand(0).slice(axis, count * size, total - count * size)));
  return call.state->add(sequence);
}

Expected<Value> importConcat(const Call &call) {
  GraphBuilder &graph = call.graph;
  Sequence sequence = TW_TRY(sequenceInput(call));
  int64_t axis = call.integer("axis");
  bool addsAxis = call.flag("new_axis");
  if (!addsAxis)
    return concatOf(graph, sequence, axis);
  if (sequence.stack)
    return moveSteps(graph, TW_TRY(stackOf(graph, sequence)), axis);
  for (Value &item : sequence.items)
    item = TW_TRY(insertAxes(graph, item, axis));
  return graph.concat(sequence.items, axis);
}

/// The body's results for the tensors at `position`. An input that is no sequence is passed whole.
Expected<std::optional<Results>> mapOne(const Call &call, const Expr &position) {
  SmallVector<Value> arguments = call.inputs;
  for (Value &argument : arguments) {
    std::optional<Sequence> sequence = call.state->sequence(argument);
    if (sequence && !sequence->stack && position.asConstant())
      argument = sequence->items[position.constantTerm()];
    else if (sequence)
      argument =
          TW_TRY(itemAt(call.graph, *sequence, TW_TRY(call.graph.iota(DType::I64, position, {}))));
  }
  return importStep(call, arguments);
}

Expected<Results> mapInLoop(const Call &call, const Expr &length) {
  auto step = [&](const Expr &counter,
                  ArrayRef<Value>) -> Expected<std::optional<GraphBuilder::Step>> {
    std::optional<Results> results = TW_TRY(mapOne(call, counter));
    if (!results)
      return std::nullopt;
    return GraphBuilder::Step{{}, {results->begin(), results->end()}};
  };
  std::optional<Results> stacks = TW_TRY(importLoop(call, length, {}, step));
  if (!stacks)
    return passedOver(call);
  for (Value &stack : *stacks)
    stack = call.state->add(Sequence{.stack = stack});
  return std::move(*stacks);
}

/// For results that differ in size.
Expected<Results> mapInOpenLoop(const Call &call, const Expr &length) {
  auto step = [&](const Expr &counter,
                  ArrayRef<Value> carried) -> Expected<std::optional<GraphBuilder::Turn>> {
    std::optional<Results> results = TW_TRY(mapOne(call, counter));
    if (!results)
      return std::nullopt;
    GraphBuilder::Turn turn{{}, length - counter - 1};
    for (auto [sofar, result] : llvm::zip_equal(carried, *results)) {
      TW_TRY(checkTensor(call, result));
      turn.carried.push_back(call.state->add(TW_TRY(
          chained(call.graph, {call.state->sequence(sofar).value_or(Sequence()), {{result}}}))));
    }
    return turn;
  };
  SmallVector<Value> none(call.node.outputs.size(), call.state->add(Sequence()));
  return TW_TRY(importOpenLoop(call, length, none, step)).value_or(passedOver(call));
}

Expected<Results> importMap(const Call &call) {
  const Block &body = call.node.blocks.front();
  if (body.parameters.size() != call.inputs.size() ||
      body.results.size() != call.node.outputs.size())
    return invalid("needs a body with its inputs and outputs");
  Expr length = TW_TRY(sequenceInput(call)).length();
  for (auto [number, input] : llvm::enumerate(call.inputs)) {
    if (!call.state->isContainer(input))
      continue;
    Expr other = TW_TRY(sequenceInput(call, number)).length();
    std::optional<Expr> common = call.graph.assume().unify(length, other);
    if (!common)
      return invalid("needs sequences of one length, not {} and {}", length.str(), other.str());
    length = *common;
  }
  if (!length.asConstant() || !isShort(length))
    if (std::optional<Results> results = llvm::expectedToOptional(mapInLoop(call, length)))
      return std::move(*results);
  if (!length.asConstant())
    return mapInOpenLoop(call, length);

  SmallVector<Sequence, 1> outputs(body.results.size());
  for (int64_t position : llvm::seq(length.constantTerm())) {
    std::optional<Results> results = TW_TRY(mapOne(call, position));
    if (!results)
      return passedOver(call);
    for (auto [output, result] : llvm::zip_equal(outputs, *results)) {
      TW_TRY(checkTensor(call, result));
      output.items.push_back(result);
    }
  }
  return Results(llvm::map_to_vector(
      outputs, [&](const Sequence &output) { return call.state->add(output); }));
}

} // namespace

std::vector<Operator> sequenceOperators() {
  AttributeRule axis{"axis", Attribute::Int};
  Count many{1, Count::any};
  return {
      {"SequenceEmpty", 11, 0, importConstruct, {{"dtype", Attribute::Int}}},
      {"SequenceConstruct", 11, many, importConstruct},
      {"SplitToSequence", 11, {1, 2}, importSplit, {axis, {"keepdims", Attribute::Int}}},
      withContainers({"SequenceInsert", 11, {2, 3}, importInsert}),
      withContainers({"SequenceErase", 11, {1, 2}, importErase}),
      withContainers({"SequenceAt", 11, 2, importAt}),
      withContainers({"SequenceLength", 11, 1, importLength}),
      withContainers({"ConcatFromSequence",
                      11,
                      1,
                      importConcat,
                      {required(axis), {"new_axis", Attribute::Int}}}),
      withContainers(
          {"SequenceMap", 17, many, importMap, {required({"body", Attribute::Subgraph})}, many}),
  };
}

} // namespace tw::onnx
