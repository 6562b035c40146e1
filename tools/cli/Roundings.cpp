#include "tools/cli/Roundings.h"

#include "ir/interpreter/Interpreter.h"
#include "ir/interpreter/Scalar.h"
#include "ir/support/Try.h"
#include "tools/cli/Instance.h"

namespace tw::cli {
namespace {

bool isStep(Fn fn) { return llvm::is_contained({Fn::Round, Fn::Floor, Fn::Ceil}, fn); }

/// True if the floats in `value` are sure to be integers, as a quantised number plus its zero point
/// is. It looks back through at most `depth` ops.
bool isWhole(Value value, int depth = 4) {
  if (std::optional<double> number = splatOf(value))
    return std::trunc(*number) == *number;
  auto op = stripReshapes(value).getDefiningOp<MapOp>();
  if (!op || depth == 0)
    return false;
  if (llvm::is_contained({Fn::Add, Fn::Sub, Fn::Min, Fn::Max}, op.getFn()))
    return llvm::all_of(op.getInputs(), [&](Value input) { return isWhole(input, depth - 1); });
  return isStep(op.getFn()) || (op.getFn() == Fn::Cast && !isFloat(dtypeOf(op.getInputs()[0])));
}

/// The tensor that is stored for a rounding: its result after any zero point, clamp and cast to an
/// integer. None of those makes a difference of one step larger.
Value quantizedFrom(MapOp rounding) {
  Value value = rounding;
  while (isFloat(dtypeOf(value)) && value.hasOneUse()) {
    auto next = dyn_cast<MapOp>(*value.user_begin());
    if (!next || shapeOf(next) != shapeOf(value))
      break;
    bool keepsSteps = next.getFn() == Fn::Cast
                          ? isInteger(dtypeOf(next)) && !isRounding(next)
                          : llvm::is_contained({Fn::Add, Fn::Min, Fn::Max}, next.getFn()) &&
                                isWhole(next) && next.getInputs().front() == value;
    if (!keepsSteps)
      break;
    value = next;
  }
  return value;
}

/// Those of computed values, in the graph's order.
SmallVector<MapOp> roundingsIn(GraphOp graph) {
  return llvm::filter_to_vector(graph.getBody().getOps<MapOp>(), [](MapOp op) {
    return isRounding(op) && op.getInputs()[0].getDefiningOp();
  });
}

/// A rounding's own results, and those for the least and the greatest operands that would agree.
struct Choices {
  Tensor below, own, above;
};

Expected<Choices> choicesOf(MapOp rounding, const Tensor &operand, const DimValues &dims,
                            std::optional<double> relative) {
  double share = relative.value_or(relativeToleranceOf(operand.dtype));
  double absolute = share * meanMagnitude(operand);
  auto roundShifted = [&](double direction) -> Expected<Tensor> {
    Tensor shifted = TW_TRY(Tensor::zeros(operand.dtype, operand.shape));
    for (int64_t offset : llvm::seq(operand.numElements())) {
      double number = numberAt(operand, offset);
      if (std::isfinite(number))
        number += direction * (absolute + share * std::abs(number));
      interpreter::writeScalar(shifted, offset, {.real = number});
    }
    return evaluate(rounding, shifted, dims);
  };
  return Choices{TW_TRY(roundShifted(-1)), TW_TRY(roundShifted(0)), TW_TRY(roundShifted(1))};
}

/// Interprets `module`, and lets `revise` replace the tensor `placeOf(rounding)` for each rounding,
/// which it knows by its number.
Expected<SmallVector<Tensor>>
interpretTies(ModuleOp module, ArrayRef<Tensor> inputs, std::optional<double> relative,
              llvm::function_ref<Value(MapOp)> placeOf,
              llvm::function_ref<void(size_t, const Choices &, Tensor &)> revise) {
  DimValues dims = TW_TRY(bindInputs(graphOf(module), inputs));
  SmallVector<MapOp> roundings = roundingsIn(graphOf(module));
  llvm::DenseMap<Value, SmallVector<size_t, 1>> byOperand;
  llvm::DenseMap<Value, size_t> byPlace;
  for (auto [number, rounding] : llvm::enumerate(roundings)) {
    byOperand[rounding.getInputs()[0]].push_back(number);
    if (Value place = placeOf(rounding))
      byPlace[place] = number;
  }
  SmallVector<Choices, 0> choices(roundings.size());
  Error failure = Error::success();
  auto observe = [&](Operation *op, llvm::MutableArrayRef<Tensor> results) {
    for (auto [value, tensor] : llvm::zip_equal(op->getResults(), results)) {
      if (auto found = byPlace.find(value); found != byPlace.end() && !failure)
        revise(found->second, std::exchange(choices[found->second], {}), tensor);
      for (size_t number : byOperand.lookup(value))
        failure = llvm::joinErrors(
            std::move(failure),
            choicesOf(roundings[number], tensor, dims, relative).moveInto(choices[number]));
    }
  };
  SmallVector<Tensor> outputs;
  Error interpreting = interpret(module, inputs, observe).moveInto(outputs);
  TW_TRY(llvm::joinErrors(std::move(failure), std::move(interpreting)));
  return outputs;
}

/// How many elements of `theirs` differ from `mine`, or 0 unless all of those are ties.
int64_t countFlips(const Choices &choices, const Tensor &mine, const Tensor &theirs) {
  if (theirs.shape != mine.shape)
    return 0;
  int64_t flips = 0;
  for (int64_t offset : llvm::seq(mine.numElements())) {
    double my = numberAt(mine, offset);
    double their = numberAt(theirs, offset);
    if (my == their || (std::isnan(my) && std::isnan(their)))
      continue;
    double rounded = numberAt(choices.own, offset) + (their - my);
    bool isChoice =
        numberAt(choices.below, offset) <= rounded && rounded <= numberAt(choices.above, offset);
    if (!isChoice)
      return 0;
    ++flips;
  }
  return flips;
}

} // namespace

bool isRounding(MapOp op) {
  Value operand = op.getInputs()[0];
  return isStep(op.getFn()) || (op.getFn() == Fn::Cast && isInteger(dtypeOf(op)) &&
                                isFloat(dtypeOf(operand)) && !isWhole(operand));
}

mlir::OwningOpRef<ModuleOp> exposeRoundings(ModuleOp module) {
  mlir::OwningOpRef<ModuleOp> copy = module.clone();
  SmallVector<MapOp> roundings = roundingsIn(graphOf(*copy));
  if (roundings.empty())
    return nullptr;
  OutputOp output = graphOf(*copy).getOutput();
  auto values = llvm::to_vector_of<Value>(output.getValues());
  llvm::append_range(values, llvm::map_range(roundings, quantizedFrom));
  setOutputs(graphOf(*copy), values);
  return copy;
}

Expected<FollowedRun> followRoundings(ModuleOp module, ArrayRef<Tensor> inputs,
                                      ArrayRef<Tensor> exposed, std::optional<double> relative) {
  ArrayRef<Tensor> theirs = exposed.drop_front(graphOf(module).getOutput().getValues().size());
  FollowedRun run;
  auto follow = [&](size_t number, const Choices &choices, Tensor &mine) {
    int64_t flips = countFlips(choices, mine, theirs[number]);
    if (flips > 0)
      mine = theirs[number];
    run.flips += flips;
  };
  run.outputs = TW_TRY(interpretTies(module, inputs, relative, quantizedFrom, follow));
  return run;
}

Expected<SmallVector<Tensor>> flipAllTies(ModuleOp module, ArrayRef<Tensor> inputs,
                                          std::optional<double> relative) {
  // Every whole number is a tie of `floor`, so flipping those would excuse too much.
  auto placeOf = [](MapOp op) { return op.getFn() == Fn::Round ? Value(op) : Value(); };
  auto flip = [](size_t, const Choices &choices, Tensor &result) {
    for (int64_t offset : llvm::seq(result.numElements())) {
      double own = numberAt(result, offset);
      double below = numberAt(choices.below, offset);
      double other = below < own ? below : numberAt(choices.above, offset);
      interpreter::writeScalar(result, offset, {.real = other});
    }
  };
  return interpretTies(module, inputs, relative, placeOf, flip);
}

} // namespace tw::cli
